"""Class masks and instance masks, as they are read and stored."""
