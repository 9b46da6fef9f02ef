"""Streaming a query's result from PostgreSQL, through ADBC."""

import re
from collections.abc import Generator
from contextlib import closing, suppress
from types import ModuleType
from typing import Any

import pyarrow as pa

from shardmill.config.database import postgres_name
from shardmill.errors import ShardmillError, SurroundingsError, UsageError
from shardmill.sources.database import postgres_types
from shardmill.sources.database.result import ONLY_READS, check_columns
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.rows import Rows

# Comments, names and literals, which may hold a semicolon, or else one that ends the statement.
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|[eE]'(?:\\.|''|[^'\\])*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|\w[\w$]*|;""",
    re.DOTALL,
)
# The server's own trouble, by SQLSTATE. An error among the rows comes with only its words.
_PASSING_STATES = ("08", "40", "53", "55P03", "57", "58")
_PASSING_WORDS = re.compile(r"ERROR: +(?:canceling statement|out of memory|could not|deadlock)")


def read(url: str, query: str) -> Generator[Rows, None, None]:
    name, driver = postgres_name(url), _driver()
    with closing(_connect(driver, url, name)) as connection:
        try:
            yield from _rows(connection, query)
        except (driver.Error, OSError, pa.ArrowException) as error:
            raise _failure(error, name, _answers(driver, connection)) from None


def _driver() -> ModuleType:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise UsageError("PostgreSQL needs an extra: pip install 'shardmill[db]'") from None
    driver: ModuleType = dbapi
    return driver


def _connect(driver: ModuleType, url: str, name: str) -> Any:
    try:
        return driver.connect(url, autocommit=True)
    except driver.Error as error:
        cause = _cause(error)
    if re.search(r"\bURI\b|percent-encoded", cause):  # It would quote a piece of the password.
        raise UsageError(f"{name}: a parameter after the ? is unknown, or isn't percent-encoded.")
    is_wrong = re.search(r"password|does not exist|pg_hba|permission denied|invalid ", cause)
    raise (UsageError if is_wrong else SurroundingsError)(f"{name}: {cause}")


def _rows(connection: Any, query: str) -> Generator[Rows, None, None]:
    with connection.cursor() as cursor:
        cursor.execute("SET client_encoding = 'UTF8'")
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        # This runs nothing, and the server refuses several statements.
        schema = cursor.adbc_execute_schema(query)
        check_columns(schema.names)
        statement = _TOKEN.sub(lambda token: " " if token[0] == ";" else token[0], query)
        hint = {"adbc.postgresql.batch_size_hint_bytes": str(batches.BATCH_BYTES)}
        cursor.adbc_statement.set_options(**hint)
        try:
            cursor.execute(postgres_types.readable(statement, schema))
        except connection.Error as error:
            # The statement is valid by itself, so it is of a kind that can't be a subquery.
            if error.sqlstate in ("42601", "0A000"):
                raise UsageError(ONLY_READS) from None
            raise
        first = 1
        for batch in cursor.fetch_record_batch():
            yield from postgres_types.as_rows(batch.rename_columns(schema.names), first)
            first += len(batch)
        cursor.execute("ROLLBACK")  # It fails if the rows only ended because the connection did.


def _answers(driver: ModuleType, connection: Any) -> bool:
    with suppress(driver.Error), connection.cursor() as cursor:
        cursor.execute("ROLLBACK")
        return True
    return False


def _failure(error: Exception, name: str, is_connected: bool) -> ShardmillError:
    state, cause = getattr(error, "sqlstate", None) or "", _cause(error)
    if not is_connected:
        return SurroundingsError(f"{name}: the connection was lost: {cause}")
    is_passing = state.startswith(_PASSING_STATES) or _PASSING_WORDS.search(str(error))
    return (SurroundingsError if is_passing else UsageError)(f"{name}: --query failed: {cause}")


def _cause(error: Exception) -> str:
    """The server's words, without the driver's prefixes or its copy of the query."""
    text = re.sub(r"(?m)^LINE \d+:.*\n.*\^|Query was:(?s:.*)", "", str(error))
    text = re.sub(r"\A.*?(?:ERROR: |Failed to connect: )", "", text)
    return " ".join(text.split())
