"""Zip and tar archives as folders, which are read in place on a disk or a store."""
