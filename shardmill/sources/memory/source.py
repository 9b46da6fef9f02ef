"""Data given from Python. It is written to scratch files, and then read like any other source."""

import fnmatch
import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.records.arrays import Array
from shardmill.records.schema import Labels
from shardmill.sources.arrays.arrangement import Arrangement, rows_by_split
from shardmill.sources.arrays.files import open_npy
from shardmill.sources.arrays.names import DATA, split_and_feature
from shardmill.sources.arrays.source import Arrays
from shardmill.sources.base import Source, Unit
from shardmill.sources.format_options import check_options_apply
from shardmill.sources.images.branches import Branch
from shardmill.sources.labels import Numbering
from shardmill.sources.memory import rows as memory_rows
from shardmill.sources.memory import spill
from shardmill.sources.memory.rows import NAME, as_array, is_pandas
from shardmill.sources.tables.rows import Rows
from shardmill.sources.tables.source import Table
from shardmill.storage.tree import File, Tree

_CHUNK_BYTES = 8 * 2**20


class SpilledTable(Table):
    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        return (Unit((file,)) for file in files)

    def _rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file in unit.files:
            yield File(NAME, file.size), spill.read_rows(self.tree.locate(file.key))


def open_memory(data: Any, scratch: str, options: ConvertOptions, earlier: Labels) -> Source:
    """`scratch` is a new folder that the workers can read, and that the caller deletes."""
    arrays = _named_arrays(data, options)
    if arrays is None:
        return open_rows(_rows_of(data, options.image_column), scratch, options, earlier)
    tree, options, numbering = _prepare("arrays", scratch, options, earlier)
    # The survey warns of a tree's patterns that match nothing.
    idle = tuple(glob for glob in options.exclude if not fnmatch.filter(arrays, glob))
    tree = replace(tree, exclude=idle, exact=frozenset(idle))
    return Arrays(tree, options, numbering, _spill_arrays(arrays, tree, options))


def open_rows(
    pieces: Iterable[Rows], scratch: str, options: ConvertOptions, earlier: Labels
) -> Source:
    tree, options, numbering = _prepare("table", scratch, options, earlier)
    for number, rows in enumerate(pieces):
        spill.write_rows(tree.locate(f"{number:09d}.arrow"), rows)
    return SpilledTable.open(tree, options, numbering)


def _prepare(
    name: str, scratch: str, options: ConvertOptions, earlier: Labels
) -> tuple[Tree, ConvertOptions, Numbering]:
    if options.format not in (None, name):
        raise UsageError(f"This source can't be read with format={options.format!r}.")
    if options.from_ or options.include or (options.exclude and name == "table"):
        raise UsageError("from_, include and exclude choose files, and this source has none.")
    if options.image_column and not options.image_root:
        options = replace(options, image_root=storage.resolve("."))
    check_options_apply(name, options)
    numbering = Numbering.open(options.classes, earlier, like=options.like).choosing(options)
    storage.make_folder(scratch)
    return Tree({"": scratch}), options, numbering


def _named_arrays(data: Any, options: ConvertOptions) -> dict[str, Array] | None:
    """The data as arrays that keep their dtypes, or None where it is a table."""
    columns = _columns_of(data)
    if columns is None or options.format == "table" or options.given("tables"):
        return None
    are_splits = all(split_and_feature(name)[0] for name in columns)
    if not are_splits and not all(map(_is_plain_array, columns.values())):
        return None
    return {name: _storable(name, values) for name, values in columns.items()}


def _columns_of(data: Any) -> Mapping[str, Any] | None:
    if isinstance(data, Mapping):
        for name, values in data.items():
            if not isinstance(name, str):
                raise UsageError(f"{NAME}: a dict's keys must be text, unlike {name!r}.")
            is_column = isinstance(values, list | tuple | range) or hasattr(values, "__array__")
            if not is_column or is_pandas(values, "DataFrame"):
                raise UsageError(
                    f"{NAME}: {name!r} is of type {type(values).__name__}, but a dict's values "
                    "must be arrays or lists, with an item for each record. For one record, "
                    "pass [source]."
                )
        return data
    if is_pandas(data, "DataFrame") or is_pandas(data, "Series"):
        return None
    if not hasattr(data, "__array__") or hasattr(data, "__arrow_c_stream__"):
        return None
    array = as_array(data)
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else {DATA: array}


def _is_plain_array(values: Any) -> bool:
    if not hasattr(values, "__array__") or is_pandas(values, "Series"):
        return False
    return as_array(values).dtype.kind not in "OTmM"


def _storable(name: str, values: Any) -> Array:
    if getattr(getattr(values, "dtype", None), "names", None):
        raise UsageError(f"{NAME}: {name!r} is a structured array. Give an array for each field.")
    try:
        array = as_array(values)
    except UsageError:
        raise
    except ValueError:  # Its items differ in shape.
        array = np.array(None)
    if array.dtype.hasobject or array.dtype.kind == "U":
        # NumPy would quietly make text of a list's numbers, if it has words too.
        is_coerced = array.dtype.kind == "U" and isinstance(values, list | tuple)
        items = np.array(values, object) if is_coerced else array
        if items.dtype.kind != "U" and not all(isinstance(item, str) for item in items.flat):
            raise UsageError(
                f"{NAME}: {name!r} has items of several shapes or types. Pass a dict for each "
                "record instead, with split_column to name its split."
            )
        return np.array(array.tolist(), str) if array.dtype.hasobject else array
    return array


def _spill_arrays(arrays: dict[str, Array], tree: Tree, options: ConvertOptions) -> Arrangement:
    saved = {}
    for number, (name, array) in enumerate(arrays.items()):
        if not any(fnmatch.fnmatchcase(name, glob) for glob in options.exclude):
            path = tree.locate(f"{number}.npy")
            storage.write(path, _as_npy(array[None] if options.records == "files" else array))
            saved[name] = open_npy(path)
    keys = [array.path.rpartition("/")[2] for array in saved.values()]
    joined = {key: [] if key != keys[0] else rows_by_split(NAME, saved) for key in keys}
    return Arrangement(tree, [Branch("train", "", None)], options.label_from, joined=joined)


def _as_npy(array: Array) -> Iterator[bytes]:
    """In C order, and a little at a time, since the array may be mapped from a huge file."""
    header = io.BytesIO()
    description = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_2_0(header, description)
    yield header.getvalue()
    rows = np.atleast_1d(array)
    step = max(1, _CHUNK_BYTES // max(rows[:1].nbytes, 1))
    for start in range(0, len(rows), step):
        yield rows[start : start + step].tobytes()


def _rows_of(data: Any, image_column: str | None) -> Iterator[Rows]:
    if (columns := _columns_of(data)) is not None:
        columns = {name: _as_column(name, columns[name]) for name in columns}
        return memory_rows.from_columns(columns, image_column)
    if is_pandas(data, "Series"):
        data = data.to_frame(DATA if data.name is None else data.name)
    if is_pandas(data, "DataFrame"):
        return memory_rows.from_frame(data, image_column)
    if hasattr(data, "__arrow_c_stream__"):
        return memory_rows.from_arrow(data)
    if not isinstance(data, Iterable):
        raise UsageError(
            f"{NAME} is of type {type(data).__name__}. Give a path, an array, a dict of arrays, "
            "an iterable of dicts or arrays, a DataFrame or an Arrow table."
        )
    return memory_rows.from_records(data, image_column)


def _as_column(name: str, values: Any) -> Any:
    if isinstance(values, list | tuple | range) or is_pandas(values, "Series"):
        return values
    if not (array := as_array(values)).ndim:
        raise UsageError(f"{NAME}: {name!r} is a single value, and has no rows.")
    return array
