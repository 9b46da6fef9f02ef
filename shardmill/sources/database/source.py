"""A query runs once, in the launcher. Workers read its spilled rows, and never see a password."""

from contextlib import closing

from shardmill.config.convert import ConvertOptions
from shardmill.config.database import is_postgres
from shardmill.records.schema import Labels
from shardmill.sources.base import Source
from shardmill.sources.database import postgres, sqlite
from shardmill.sources.memory.source import open_rows


def open_database(place: str, scratch: str, options: ConvertOptions, earlier: Labels) -> Source:
    """`scratch` is a new folder that the workers can read, and that the caller deletes."""
    read = postgres.read if is_postgres(place) else sqlite.read
    with closing(read(place, options.query or "")) as rows:
        return open_rows(rows, scratch, options, earlier)
