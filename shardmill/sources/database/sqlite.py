"""Reading a SQLite file with Python's own module.

In SQLite each value has a type of its own. ADBC's driver guesses one from a column's first rows,
and then fails on later values, or rounds them.
"""

import os
import shlex
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np

from shardmill import storage
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.messages import listed
from shardmill.sources.database.result import ONLY_READS, check_columns
from shardmill.sources.tables.columns.from_python import column_from_values
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.rows import Rows
from shardmill.storage import mounts

_SIGNATURE = b"SQLite format 3\0"
_LOCK_SECONDS = 30
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL", "SQLITE_CANTOPEN")


def read(path: str, query: str) -> Generator[Rows, None, None]:
    if archive := mounts.archive_in(path):
        raise UsageError(f"{archive} is an archive, and SQLite needs a plain file. Unpack it.")
    if not os.path.exists(path):
        raise UsageError(f"{path}: no such file.")
    if not _is_database(path):
        raise UsageError(f"{path} isn't a SQLite file. To filter other sources, use --where.")
    with _connected(path) as connection:
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description or ()]
        check_columns(names)
        waiting: list[tuple[Any, ...]] = []
        first, size = 1, 0
        for row in cursor:
            waiting.append(row)
            size += sum(map(length_hint, row), 8 * len(row))
            if size >= batches.BATCH_BYTES or len(waiting) >= batches.BATCH_ROWS:
                yield _rows(names, waiting, first)
                waiting, first, size = [], first + len(waiting), 0
        if waiting:
            yield _rows(names, waiting, first)


def check_is_no_database(path: str) -> None:
    """For a SOURCE that came without a query."""
    if not _is_database(path):
        return
    with _connected(path) as connection:
        found = connection.execute(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*' ORDER BY name"
        )
        tables = [name for (name,) in found]
    if not tables:
        raise UsageError(f"{path} is a SQLite database with no tables.")
    example = shlex.quote('SELECT * FROM "{}"'.format(tables[0].replace('"', '""')))
    raise UsageError(
        f"{path} is a SQLite database, which holds {listed(tables, 20)}. "
        f"Choose the rows with a query, such as --query {example}"
    )


def _is_database(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with storage.open_file(path) as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def _rows(names: list[str], rows: list[tuple[Any, ...]], first: int) -> Rows:
    columns = map(column_from_values, zip(*rows, strict=True))
    lines = np.arange(first, first + len(rows), dtype=np.int64)
    return Rows(dict(zip(names, columns, strict=True)), lines)


@contextmanager
def _connected(path: str) -> Iterator[sqlite3.Connection]:
    uri = f"{Path(path).absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, timeout=_LOCK_SECONDS, uri=True)) as connection:
            connection.execute("PRAGMA query_only = ON")
            # ATTACH and VACUUM INTO would create other files, even on a read-only connection.
            connection.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else 0
            )
            yield connection
    except sqlite3.Error as error:
        code, cause = getattr(error, "sqlite_errorname", ""), str(error).rstrip(".")
        if code.startswith(_PASSING):
            raise SurroundingsError(f"{path}: {cause}.") from None
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise DataError(f"{path} is damaged or cut short ({cause}).") from None
        if isinstance(error, sqlite3.OperationalError) and not code:
            raise DataError(f"{path}: {cause}. Select it as CAST(… AS BLOB).") from None
        hint = f" {ONLY_READS}" if code in ("SQLITE_READONLY", "SQLITE_AUTH") else ""
        raise UsageError(f"{path}: --query failed: {cause}.{hint}") from None
