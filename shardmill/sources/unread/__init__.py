"""Naming what a run leaves unread: files that describe its images, and patterns with no match."""
