"""Flags in the order of fixes.csv: the most certain first, and the same for any workers."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shardmill import storage
from shardmill.storage import threads
from shardmill.validation.flags import FLAGS, read_flags
from shardmill.validation.working_files import read_batch, write_batch

RUN_ROWS = 100_000  # Sorted at once.
_BLOCKS_PER_RUN = 25  # A merge holds one block of each run,
_MOST_RUNS = 25  # so with this many it holds no more than a sort does.
_THREADS = 2  # Arrow sorts without the GIL. Each thread holds a run.
_LINES = pa.schema({"key": pa.string(), "line": pa.string()})


def first_flags(paths: Iterable[str], limit: int) -> pa.Table:
    """The first rows that fixes.csv has for these files, with the columns of FLAGS."""
    first = _keyed(FLAGS.empty_table())
    for run in threads.in_order(_keyed, _runs(paths), _THREADS):
        is_full = 0 < limit == len(first)
        sooner = run.filter(pc.less(run["key"], first["key"][-1])) if is_full else run
        first = _in_order([first, sooner], limit)
    return first.drop_columns("key")


def sorted_lines(
    paths: Iterable[str], spell: Callable[[pa.Table], pa.Array], scratch: str
) -> Iterator[pa.Array]:
    """What `spell` makes of every flag, a part at a time. Long lists are sorted in `scratch`."""

    def sort(run: pa.Table) -> pa.Table:
        return _in_order([pa.table([_keyed(run)["key"], spell(run)], schema=_LINES)])

    stored, last = [], None
    for run in threads.in_order(sort, _runs(paths), _THREADS):
        if last is not None:
            stored.append(_store([last], scratch))
        last = run
    if last is None:
        return
    while len(stored) > _MOST_RUNS:
        merged = _merged(map(_blocks, stored[:_MOST_RUNS]))
        stored = [*stored[_MOST_RUNS:], _store(merged, scratch)]
    for part in _merged([iter([last]), *map(_blocks, stored)]):
        yield part["line"].combine_chunks()


def _runs(paths: Iterable[str]) -> Iterator[pa.Table]:
    held, count = [], 0
    for batch in read_flags(paths):
        for start in range(0, len(batch), RUN_ROWS):
            held.append(batch.slice(start, RUN_ROWS))
            if (count := count + len(held[-1])) >= RUN_ROWS:
                yield pa.Table.from_batches(held)
                held, count = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _keyed(flags: pa.Table) -> pa.Table:
    """Among equals, the copies of one record stay together, and row 9 comes before row 10."""

    def digits(numbers: pa.ChunkedArray, width: int) -> pa.ChunkedArray:
        return pc.ascii_lpad(numbers.cast(pa.int64()).cast(pa.string()), width, "0")

    score = pc.max_element_wise(flags["score"].cast(pa.float64()), 0.0)
    doubt = pc.round(pc.multiply(pc.subtract(1.0, pc.min_element_wise(score, 1.0)), 1e9))
    parts = (
        *(digits(doubt, 10), flags["twin_id"]),
        *(pc.ascii_rtrim(flags["id"], "0123456789"), digits(pc.binary_length(flags["id"]), 5)),
        *(flags["id"], flags["shard"], digits(flags["record"], 12)),
        *(flags["detail"], flags["action"], flags["value"]),
    )
    key = pc.binary_join_element_wise(*parts, "\0", null_handling="replace")
    return flags.append_column("key", key)


def _in_order(parts: list[pa.Table], limit: int | None = None) -> pa.Table:
    rows = pa.concat_tables(parts)
    return rows.take(pc.sort_indices(rows["key"])[:limit])


def _store(parts: Iterable[pa.Table], scratch: str) -> list[str]:
    size, paths, rest = max(RUN_ROWS // _BLOCKS_PER_RUN, 1), [], _LINES.empty_table()

    def write(block: pa.Table) -> None:
        (rows,) = block.combine_chunks().to_batches()
        paths.append(write_batch(scratch, "lines", rows))

    for part in parts:
        rest = pa.concat_tables([rest, part])
        while len(rest) > size:
            write(rest.slice(0, size))
            rest = rest.slice(size)
    write(rest)
    return paths


def _blocks(paths: list[str]) -> Iterator[pa.Table]:
    for path in paths:
        yield pa.table(read_batch(path, _LINES))
        storage.delete(path)


def _merged(runs: Iterable[Iterator[pa.Table]]) -> Iterator[pa.Table]:
    heads = {run: next(run) for run in runs}
    while heads:
        # No row that is still unread comes before this one.
        bound = min(head["key"][-1].as_py() for head in heads.values())
        ready = []
        for run, head in list(heads.items()):
            cut = bisect_right(head["key"], bound, key=lambda key: key.as_py())
            ready.append(head.slice(0, cut))
            heads[run] = head.slice(cut) if cut < len(head) else next(run, None)
            if heads[run] is None:
                del heads[run]
        yield _in_order(ready)
