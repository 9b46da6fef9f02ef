"""Choosing a runner, and running a graph on it."""
