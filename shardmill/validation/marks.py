"""How every record of a check's `Evidence` becomes a flag, with no help from the check.

Often only the whole data set shows which evidence is a fault: is a feature's int64 the odd type,
or its float? So each chunk leaves the rows of all its evidence in a file, under a *mark*: the
evidence's place in its check, which is the same in every chunk. Only marks are merged, and the
rows of those that end up in a finding are read back.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill import storage
from shardmill.messages import as_text
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.findings import Evidence, Finding, Mark
from shardmill.validation.flags import write_flags

_PLACE = pa.struct({"record": pa.int64(), "offset": pa.int64(), "id": pa.string()})
# No rows means all of the chunk's, and one detail stands for every row's.
_MARKED = pa.struct(
    {"mark": pa.string(), "rows": pa.list_(pa.int32()), "details": pa.list_(pa.string())}
)
_FILE = pa.schema(
    {
        "shard": pa.string(),
        "count": pa.int64(),
        "places": pa.list_(_PLACE),
        "marked": pa.list_(_MARKED),
    }
)


def write_marks(checks: Sequence[object], chunk: DecodedChunk, scratch: str) -> set[str]:
    """Takes checks that have observed only this chunk. Gives the file, if one was needed."""
    marked, every = [], np.arange(len(chunk))
    for place, evidence in _evidence_in(checks, ""):
        for rows, detail in evidence.rows:
            evidence.marks.add(Mark(place))
            details = [detail(int(row)) for row in rows] if callable(detail) else [detail]
            some = None if np.array_equal(rows, every) else np.asarray(rows, np.int32)
            marked.append({"mark": place, "rows": some, "details": details})
    if not marked:
        return set()
    places = _places(chunk)
    in_one_row = pa.ListArray.from_arrays([0, len(places)], places)
    columns = [[as_text(chunk.shard.name)], [len(chunk)], in_one_row, [marked]]
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, _FILE, options=options) as writer:
        writer.write_batch(pa.record_batch(columns, schema=_FILE))
    path = storage.join(scratch, f"marks-{uuid.uuid4().hex}")
    storage.write(path, [memoryview(sink.getvalue())])
    return {path}


def with_flags(findings: Sequence[Finding], files: Iterable[str], scratch: str) -> list[Finding]:
    wanted: dict[str, list[tuple[int, Mark]]] = {}
    for index, finding in enumerate(findings):
        for mark in finding.marks:
            wanted.setdefault(mark.place, []).append((index, mark))

    def read(path: str) -> list[tuple[int, str]]:
        return list(_flags_in(path, wanted, scratch))

    flags = [list(finding.flags) for finding in findings]
    for written in storage.overlapped(scratch, read, files if wanted else ()):
        for index, path in written:
            flags[index].append(path)
    return [replace(f, flags=tuple(own)) for f, own in zip(findings, flags, strict=True)]


def _evidence_in(state: Any, place: str) -> Iterator[tuple[str, Evidence]]:
    if isinstance(state, Evidence):
        yield place, state
        return
    parts: Iterable[tuple[Any, Any]] = ()
    if isinstance(state, dict):
        parts = state.items()
    elif isinstance(state, list):
        parts = enumerate(state)
    elif hasattr(state, "merge"):
        parts = getattr(state, "__dict__", {}).items()
    for key, part in parts:
        if not isinstance(part, int | float | str):
            yield from _evidence_in(part, f"{place}/{key!a}")


def _places(chunk: DecodedChunk) -> pa.StructArray:
    """The whole records, and then one row for each fault."""
    whole = [pa.array(chunk.numbers), pa.array(chunk.offsets), chunk.origins["id"]]
    damaged = [(f.record, f.offset, as_text(f"{f.shard}#{f.record}")) for f in chunk.faults]
    return pa.concat_arrays(
        [pa.StructArray.from_arrays(whole, fields=list(_PLACE)), pa.array(damaged, _PLACE)]
    )


def _flags_in(
    path: str, wanted: dict[str, list[tuple[int, Mark]]], scratch: str
) -> Iterator[tuple[int, str]]:
    """A file of flags for each finding, which names a record once however many faults it has."""
    stored = pa.ipc.open_stream(storage.read(path)).read_next_batch()
    places, marked = stored["places"].flatten(), stored["marked"].flatten()
    found: dict[int, dict[int, list[str | None]]] = {}
    actions: dict[tuple[int, int], str] = {}
    for at, place in enumerate(marked.field("mark").to_pylist()):
        for index, mark in wanted.get(place, ()):
            rows, details = (marked.field(name)[at].as_py() for name in ("rows", "details"))
            by_row = found.setdefault(index, {})
            for n, row in enumerate(rows or range(stored["count"][0].as_py())):
                by_row.setdefault(row, []).append(mark.detail or details[n % len(details)])
                if mark.action:
                    actions[index, row] = mark.action
    for index, by_row in found.items():
        own = places.take(list(by_row))
        columns = {
            **{field.name: own.field(field.name) for field in _PLACE},
            "detail": ["; ".join(sorted({*filter(None, d)})) or None for d in by_row.values()],
            "action": [actions.get((index, row)) for row in by_row],
        }
        shard = stored["shard"][0].as_py()
        yield index, write_flags(scratch, len(own), shard=shard, score=1.0, **columns)
