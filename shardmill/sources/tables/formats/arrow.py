"""Arrow IPC: a file (Feather 2), cut between record batches, or a stream, read in one piece."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import TableFormat, batches
from shardmill.sources.tables.rows import Rows


class RecordBatches(NamedTuple):
    numbers: range | None  # None for a stream, which has no index.
    first_row: int


def pieces(path: str, settings: TableSettings) -> Iterator[RecordBatches]:
    if storage.read(path, 0, 6) != b"ARROW1":
        yield RecordBatches(None, 1)
        return
    start, first_row, rows, size = 0, 1, 0, 0
    with storage.open_file(path) as file, batches.damage_in(path, "the Arrow file"):
        reader = pa.ipc.open_file(file)
        for number in range(reader.num_record_batches):
            if size >= batches.PIECE_BYTES:
                yield RecordBatches(range(start, number), first_row)
                start, first_row, rows, size = number, first_row + rows, 0, 0
            batch = reader.get_batch(number)  # The footer doesn't count its rows.
            rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        yield RecordBatches(range(start, reader.num_record_batches), first_row)


def read(path: str, piece: RecordBatches, settings: TableSettings) -> Iterator[Rows]:
    return batches.from_arrow(path, _batches(path, piece.numbers), piece.first_row)


def _batches(path: str, numbers: range | None) -> Iterator[pa.RecordBatch]:
    with storage.open_file(path) as file, batches.damage_in(path, "the Arrow file"):
        if numbers is None:
            found = pa.ipc.open_stream(file)
        else:
            found = map(pa.ipc.open_file(file).get_batch, numbers)
        for batch in found:
            batch.validate(full=True)
            yield batch


FORMAT = TableFormat(
    "Arrow",
    {".arrow": "arrow", ".feather": "arrow"},
    rb"ARROW1\x00\x00|\xff\xff\xff\xff",
    pieces,
    read,
    refused={rb"FEA1\x00": "Feather version 1 isn't read. Save it as version 2, or as Parquet."},
)
