"""Functions from batches to batches: all that happens between reading and writing."""
