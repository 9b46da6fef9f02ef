"""Sparing a rerun the work that an earlier run has done."""
