"""The `shardmill` command."""

from shardmill.cli.command import main

__all__ = ["main"]
