"""What the formats that annotate images share."""
