"""One expression, whose value in a row depends on that row alone."""

import datetime as dt
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import Problems, UsageError, did_you_mean
from shardmill.messages import listed
from shardmill.sql import engine

_NOT_OF_ONE_ROW = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS",
    "POSITIONAL_REFERENCE": "a column's number",
    "PARAMETER": "a parameter",
}
_CLOCK = {
    *("now", "today", "ago", "transaction_timestamp", "localtime", "localtimestamp"),
    *("current_date", "current_time", "current_timestamp"),
    *("current_localtime", "current_localtimestamp", "get_current_time", "get_current_timestamp"),
    *("pg_conf_load_time", "pg_postmaster_start_time"),
}
_ONE_ROW = "Its value must follow from the columns of one record."
_CAUSES_A_BATCH = 20  # Each takes a query of its own.


@dataclass(frozen=True)
class Expression:
    flag: str  # How a message names it.
    text: str
    names: tuple[str, ...]  # Of the columns that it uses, as it spells them.

    @classmethod
    def parse(cls, flag: str, text: str) -> "Expression":
        """Makes the checks that need no columns."""
        alone, enclosed = (
            json.loads(engine.parse_tree(f"SELECT {sql}")) for sql in (text, f"({text}\n)")
        )
        if alone["error"]:
            raise UsageError(f"{flag}: {alone['error_message']}, in: {text}")
        # In brackets, a second statement, a clause such as FROM and an alias don't parse.
        selected = [] if enclosed["error"] else alone["statements"][0]["node"].get("select_list")
        if len(selected or ()) != 1:
            raise UsageError(f"{flag} takes one expression and nothing after it, unlike: {text}")
        for node in _nodes(selected):
            if found := _NOT_OF_ONE_ROW.get(node.get("class", "")):
                raise UsageError(f"{flag} can't use {found}. {_ONE_ROW}")
            name = node.get("function_name", "").lower()
            if name in _CLOCK or (name == "age" and len(node.get("arguments", ())) == 1):
                raise _reads_the_clock(flag, f"{name}()")
        return cls(flag, text, tuple(dict.fromkeys(_column_names(selected))))

    def columns(self, known: Collection[str]) -> list[str]:
        """Those of `known` that it uses. Case matters only where two differ in nothing else."""
        used: dict[str, str] = {}
        for name in self.names:
            alike = [name] if name in known else [n for n in known if n.lower() == name.lower()]
            if not alike and name.lower() in _CLOCK:
                raise _reads_the_clock(self.flag, name)
            if len(alike) != 1:
                raise UsageError(
                    f"{self.flag}: there is no column {name!r}.{did_you_mean(name, known)} "
                    f"The columns are {listed(sorted(known), 20)}. "
                    "Text goes in 'single quotes', and an unusual name in \"double quotes\"."
                )
            if (other := used.setdefault(name.lower(), alike[0])) != alike[0]:
                raise UsageError(
                    f"{self.flag}: SQL can't tell {other!r} from {alike[0]!r}. Give one of them "
                    "another name with --derive first."
                )
        return list(used.values())

    def loosened_to(self, columns: Collection[str]) -> "Expression | None":
        """A condition on these columns alone that holds wherever this one does, if there is one."""
        tree = json.loads(engine.parse_tree(f"SELECT {self.text}"))
        selected = tree["statements"][0]["node"]["select_list"]
        selected[0] = _loosened(selected[0], set(columns))
        if not (names := tuple(dict.fromkeys(_column_names(selected)))):
            return None
        text = engine.statement_of(json.dumps(tree)).removeprefix("SELECT ")
        return Expression(self.flag, text, names)

    def result_type(self, types: Mapping[str, pa.DataType]) -> pa.DataType:
        """Makes the checks that need the columns' types."""
        used = {name: types[name] for name in self.columns(types)}
        try:
            # TRY refuses aggregates, UNNEST and volatile functions, even inside a macro.
            found = engine.project(self._tried, {n: pa.nulls(0, t) for n, t in used.items()}, 0)
        except engine.Failure as failure:
            raise UsageError(f"{self.flag}: {_explained(str(failure), used)}") from None
        # The same failure on different values is a constant's, such as a date that doesn't exist.
        absent = self._cause({name: pa.nulls(1, kind) for name, kind in used.items()})
        if absent and absent == self._cause({n: _some_value(t) for n, t in used.items()}):
            raise UsageError(f"{self.flag}: {absent}")
        return found.type.field(0).type

    def evaluate(self, columns: Mapping[str, pa.Array], count: int) -> tuple[pa.Array, Problems]:
        """`columns` are those that it uses. The value is null in a row for which it fails."""
        try:
            return engine.project(self.text, columns, count), {}
        except engine.Failure:
            tried = self._attempt(columns, count)
        problems = {}
        for number, row in enumerate(pc.indices_nonzero(tried.is_null()).to_pylist()):
            cells = {name: values.slice(row, 1) for name, values in columns.items()}
            shown = " and ".join(f"{name} is {_shown(cell)}" for name, cell in cells.items())
            cause = self._cause(cells) if number < _CAUSES_A_BATCH else None
            message = f"{self.flag} fails where {shown}{f': {cause[:200]}' if cause else ''}"
            problems[row] = "bad_value", message
        return tried.flatten()[0], problems

    @property
    def _tried(self) -> str:
        """Null where it fails. The struct tells that from a value of NULL."""
        return f"TRY({{'value': ({self.text}\n)}})"

    def _attempt(self, columns: Mapping[str, pa.Array], count: int) -> pa.Array:
        """Halving finds the rows of the rare errors that TRY doesn't catch."""
        try:
            return engine.project(self._tried, columns, count)
        except engine.Failure as failure:
            if not count:
                raise UsageError(f"{self.flag}: {failure}") from None
        if count == 1:
            return pa.nulls(1, self._attempt({n: c[:0] for n, c in columns.items()}, 0).type)
        half = count // 2
        first = self._attempt({n: c[:half] for n, c in columns.items()}, half)
        rest = self._attempt({n: c[half:] for n, c in columns.items()}, count - half)
        return pa.concat_arrays([first, rest])

    def _cause(self, row: Mapping[str, pa.Array]) -> str | None:
        try:
            engine.project(self.text, row, 1)
        except engine.Failure as failure:
            return str(failure)
        return None


def _loosened(node: dict[str, Any], columns: set[str]) -> dict[str, Any] | None:
    """None stands for a test that any row may pass."""
    if columns.issuperset(_column_names(node)):
        return node
    if node["class"] != "CONJUNCTION":
        return None
    parts = [_loosened(child, columns) for child in node["children"]]
    kept = [part for part in parts if part]
    if not kept or (node["type"] == "CONJUNCTION_OR" and None in parts):
        return None
    return node | {"children": kept} if len(kept) > 1 else kept[0]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in _children(tree):
        yield from _nodes(child)


def _children(tree: Any) -> list[Any]:
    return list(tree.values()) if isinstance(tree, dict) else tree if isinstance(tree, list) else []


def _column_names(tree: Any) -> Iterator[str]:
    kind = tree.get("class") if isinstance(tree, dict) else None
    if kind == "COLUMN_REF":
        yield tree["column_names"][0]
        return
    if kind == "LAMBDA":
        own = {name.lower() for name in _column_names(tree["lhs"])}
        inside = list(_column_names(tree["expr"]))
        # Otherwise the arrow is JSON's, as in payload -> 'id'.
        if tree["syntax_type"] == "LAMBDA_KEYWORD" or own & {name.lower() for name in inside}:
            yield from (name for name in inside if name.lower() not in own)
            return
    if kind == "FUNCTION" and tree.get("schema") not in (None, "", "main"):
        yield tree["schema"]  # As in name.lower().
    for child in _children(tree):
        yield from _column_names(child)


def _reads_the_clock(flag: str, name: str) -> UsageError:
    return UsageError(
        f"{flag} can't use {name}, since workers and reruns would each see another time. "
        "Write the date out, as in DATE '2025-01-31'."
    )


def _explained(cause: str, types: Mapping[str, pa.DataType]) -> str:
    if "volatile" in cause:
        return f"it can't use a function such as random(). {_ONE_ROW} For a sample, pass --sample."
    if "aggregate" in cause.lower() or "UNNEST" in cause:
        return f"it can't use an aggregate or UNNEST. {_ONE_ROW}"
    texts = [name for name, kind in types.items() if kind == pa.string()]
    hint = f" Read as text: {listed(texts)}." if texts and "VARCHAR" in cause else ""
    return f"{cause.rstrip('.')}.{hint}"


def _some_value(kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return pa.array([dt.datetime(2001, 1, 1)]).cast(kind)
    try:
        return pa.array([[1]] if pa.types.is_nested(kind) else [1]).cast(kind)
    except pa.ArrowException:
        return pa.nulls(1, kind)


def _shown(cell: pa.Array) -> str:
    try:
        value = cell[0].as_py()
    except (OverflowError, ValueError):  # A date beyond Python's.
        return "out of range"
    text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 50 else f"{text[:50]}…"
