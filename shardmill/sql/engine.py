"""The one DuckDB database of a process, which can reach nothing but the columns it is given."""

import functools
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import pyarrow as pa

from shardmill.errors import UsageError

_SETTINGS = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,  # The workers are the parallelism.
}
_opening = threading.Lock()


class Failure(Exception):
    """DuckDB's complaint about an expression, or about a value."""


def parse_tree(statement: str) -> str:
    """As JSON. The statement isn't run."""
    with _cursor() as cursor:
        return str(cursor.execute("SELECT json_serialize_sql(?)", [statement]).fetchone()[0])


def statement_of(tree: str) -> str:
    """The reverse of `parse_tree`."""
    with _cursor() as cursor:
        return str(cursor.execute("SELECT json_deserialize_sql(?)", [tree]).fetchone()[0])


def project(expression: str, columns: Mapping[str, pa.Array], count: int) -> pa.Array:
    """The expression's value in each row."""
    duckdb = _duckdb()
    table = pa.table(dict(columns) or {"row": pa.nulls(count)})
    with _cursor() as cursor:
        try:
            relation = cursor.from_arrow(table).project(duckdb.SQLExpression(expression))
            return relation.to_arrow_table().column(0).combine_chunks()
        except duckdb.OutOfMemoryException as error:  # No fault of the row's.
            raise MemoryError(str(error)) from None
        except duckdb.Error as error:
            raise Failure(str(error).split("\n")[0].split(" Error: ", 1)[-1]) from None


def _duckdb() -> ModuleType:
    try:
        import duckdb
    except ImportError:
        raise UsageError(
            "--where and --derive need an extra: pip install 'shardmill[sql]'"
        ) from None
    return duckdb


def _cursor() -> Any:
    with _opening:
        return _database().cursor()


@functools.cache
def _database() -> Any:
    database = _duckdb().connect(":memory:", config=_SETTINGS)
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    database.execute("SET GLOBAL Calendar = 'gregorian'")  # Else the locale's.
    database.execute("SET lock_configuration = true")
    return database
