"""The helper processes, and the line between a local run's workers and its launcher."""
