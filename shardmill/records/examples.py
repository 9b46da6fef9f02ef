"""Build tf.train.Examples a column at a time, with no TensorFlow and no loop over the rows.

    Example  { Features features = 1 }
    Features { map<string, Feature> feature = 1 }
    Feature  { BytesList bytes_list = 1 | FloatList float_list = 2 | Int64List int64_list = 3 }

    SequenceExample { Features context = 1; FeatureLists feature_lists = 2 }
    FeatureLists    { map<string, FeatureList> feature_list = 1 }
    FeatureList     { repeated Feature feature = 1 }

Features are written in the order of their names, so equal records give equal bytes.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records import binary

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3


def serialize(fields: Mapping[str, pa.Array], count: int, lists: Collection[str] = ()) -> pa.Array:
    """Columns of int64, float32, bytes or text, or lists of them. An empty list is left out.

    `lists` names the feature lists. Each of those has a list of steps, which are such values.
    A column of lists of lists is one without being named.
    """
    nested = (n for n, c in fields.items() if is_list(c.type) and is_list(c.type.value_type))
    lists = {*lists, *nested}
    context = [p for n in sorted(fields.keys() - lists) for p in map_entries(n, fields[n])]
    header = binary.by_size(_total_sizes(context, count), partial(binary.delimiter, 1))
    return binary.join([header, *context, *feature_lists(fields, count, lists)])


def feature_lists(
    fields: Mapping[str, pa.Array], count: int, lists: Collection[str]
) -> list[pa.Array]:
    """All that follows the context, as pieces to be joined."""
    entries = [p for name in sorted(lists) for p in feature_list_entries(name, fields[name])]
    if not entries:
        return []
    # A record with no steps has the same bytes, whichever others share its batch.
    sizes = _total_sizes(entries, count)
    return [binary.by_size(sizes, lambda n: binary.delimiter(2, n) if n else b""), *entries]


def _total_sizes(pieces: list[pa.Array], count: int) -> NDArray[np.int64]:
    return sum(map(binary.sizes_of, pieces), np.zeros(count, np.int64))


def feature_list_entries(name: str, column: pa.Array) -> list[pa.Array]:
    """As `map_entries`. An absent value is an empty step, so that the lists stay in step."""
    if not count_present(column):
        return []
    steps = column.flatten()
    if not is_list(steps.type):
        ends = np.cumsum(np.asarray(steps.is_valid()))
        steps = pa.LargeListArray.from_arrays(np.concatenate([[0], ends]), steps.drop_null())
    kind, values = _packed(steps)
    headers = binary.by_size(binary.sizes_of(values), partial(_step_header, kind))
    lists = binary.regroup(binary.join([headers, values]), _starts(column))
    key = binary.delimiter(1, len(name.encode())) + name.encode()

    def header(size: int) -> bytes:
        head = key + binary.delimiter(2, size)
        return binary.delimiter(1, len(head) + size) + head if size else b""

    return [binary.by_size(binary.sizes_of(lists), header), lists]


def _step_header(kind: int, size: int) -> bytes:
    header = binary.delimiter(1, size) if size and kind != _BYTES_LIST else b""
    header = binary.delimiter(kind, len(header) + size) + header
    return binary.delimiter(1, len(header) + size) + header


def count_present(column: pa.Array) -> int:
    """How many records have at least one value."""
    if is_list(column.type):
        return int(pc.sum(pc.greater(pc.list_value_length(column), 0)).as_py() or 0)
    return int(len(column) - column.null_count)


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def map_entries(name: str, column: pa.Array) -> list[pa.Array]:
    """One feature's map entry for each row, as pieces to be joined."""
    if column.null_count == len(column):
        return []
    if is_list(column.type):
        return _list_entries(name, column)
    if column.nbytes > 64 * len(column):  # Large values, such as images: spare them a copy.
        return _scalar_entries(name, column)
    # Small values repeat, so each distinct one is encoded once. Floats are compared as bits,
    # which keeps -0.0 apart from 0.0.
    bits = column.view(pa.int32()) if column.type == pa.float32() else column
    distinct = bits.dictionary_encode(null_encoding="encode")
    entries = binary.join(_scalar_entries(name, distinct.dictionary.view(column.type)))
    return [binary.repeating(entries, distinct.indices)]


def _scalar_entries(name: str, column: pa.Array) -> list[pa.Array]:
    present = column.drop_null() if column.null_count else column
    kind, values = _encode_values(present)
    pieces = [
        binary.by_size(binary.sizes_of(values), partial(entry_header, name, kind, True)),
        values,
    ]
    if column.null_count:
        valid = column.is_valid().to_numpy(zero_copy_only=False)
        starts = np.concatenate([[0], np.cumsum(valid)])
        return [binary.regroup(binary.spelled_out(piece), starts) for piece in pieces]
    return pieces


def _list_entries(name: str, column: pa.Array) -> list[pa.Array]:
    kind, values = _packed(column)

    def header(size: int) -> bytes:
        return entry_header(name, kind, kind != _BYTES_LIST, size) if size else b""

    return [binary.by_size(binary.sizes_of(values), header), values]


def _packed(lists: pa.Array) -> tuple[int, pa.Array]:
    """Their kind, and each one's values end to end."""
    kind, values = _encode_values(lists.flatten())
    if kind == _BYTES_LIST:  # Numbers are packed into one field, but each string is its own.
        delimiters = binary.by_size(binary.sizes_of(values), partial(binary.delimiter, 1))
        values = binary.join([delimiters, values])
    return kind, binary.regroup(values, _starts(lists))


def _starts(lists: pa.Array) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())])


def _encode_values(values: pa.Array) -> tuple[int, pa.Array]:
    if values.type == pa.int64():
        return _INT64_LIST, binary.varints(values.to_numpy())
    if values.type == pa.float32():
        return _FLOAT_LIST, binary.from_rows(values.to_numpy())
    return _BYTES_LIST, values.cast(pa.large_binary())


@lru_cache(maxsize=16_384)
def entry_header(name: str, kind: int, one_field: bool, size: int) -> bytes:
    """All that comes before `size` bytes of values in a map entry, built from the inside out."""
    key = name.encode()
    header = binary.delimiter(1, size) if one_field else b""
    header = binary.delimiter(kind, len(header) + size) + header
    header = binary.delimiter(1, len(key)) + key + binary.delimiter(2, len(header) + size) + header
    return binary.delimiter(1, len(header) + size) + header
