"""Records as dicts of plain Python values and NumPy arrays."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shardmill.errors import DataError, UsageError, did_you_mean
from shardmill.messages import listed
from shardmill.records.schema import Feature, WireType
from shardmill.shards.list_names import list_key, list_name
from shardmill.shards.model import Chunk, Dataset, Fault, Parsed
from shardmill.shards.naming import series_of
from shardmill.shards.numbers import read_tensor
from shardmill.shards.parse import parse_examples

Stored = Mapping[str, tuple[WireType, list[Any]]]  # One record's features, as they are written.
Step = tuple[WireType, list[Any]] | None  # None for one with no value.
Lists = Mapping[str, list[Step]]  # One record's feature lists.


def split_names(dataset: Dataset) -> list[str]:
    if dataset.manifest:
        return list(dataset.manifest.splits)
    return list(dict.fromkeys(shard.split for shard in dataset.shards))


def one_split(dataset: Dataset, split: str | None) -> Dataset:
    """A split's shards and faults, or with no name, all. Stray shards are in no split."""
    names = split_names(dataset)
    if split is not None and split not in names:
        raise UsageError(
            f"{dataset.location} has no split {split!r}, only {listed(names)}."
            f"{did_you_mean(split, names)}"
        )
    wanted = names if split is None else [split]
    shards = [shard for shard in dataset.shards if shard.split in wanted]
    if manifest := dataset.manifest:
        others = {
            series_of(s.file) for n in {*names} - {*wanted} for s in manifest.splits[n].shards
        }
        faults = [fault for fault in dataset.faults if fault.code != "manifest_mismatch"]
    else:
        others = {series_of(shard.name) for shard in dataset.shards if shard.split not in wanted}
        faults = list(dataset.faults)
    others -= {series_of(shard.name) for shard in shards}
    faults = [fault for fault in faults if series_of(fault.shard) not in others]
    return replace(dataset, shards=tuple(shards), faults=tuple(faults))


def whole_split(dataset: Dataset, split: str | None) -> Dataset:
    """`one_split`, which must lack no shard."""
    chosen = one_split(dataset, split)
    for fault in chosen.faults:
        raise DataError(
            f"{dataset.location}: {describe_fault(fault)}. Copy the data set again. "
            "Or run `shardmill validate`, which gives the command that rescues what is there."
        )
    for shard in chosen.shards:
        # A shard that was cut between two records reads without a fault.
        if shard.listed and shard.listed.bytes != shard.size:
            raise DataError(
                f"{shard.path} has {shard.size:,} bytes, but the manifest lists it with "
                f"{shard.listed.bytes:,} bytes. Copy it again, or run convert again."
            )
    return chosen


def describe_fault(fault: Fault, shard: str | None = None) -> str:
    record = "" if fault.record is None else f", record {fault.record:,}"
    offset = "" if fault.offset is None else f", byte {fault.offset:,}"
    missing = " is missing" if fault.code == "missing_shard" else ""
    return f"{shard or fault.shard}{missing}{record}{offset}: {fault.cause}"


def refuse_damage(chunk: Chunk) -> None:
    for fault in chunk.faults:
        raise DataError(
            f"{describe_fault(fault, chunk.shard.path)}. `shardmill validate` lists all the "
            "damage, and gives the command that rescues the whole records."
        )


def place_of(chunk: Chunk, row: int) -> str:
    return f"{chunk.shard.path}, record {chunk.numbers[row]:,}"


def read_dicts(
    chunk: Chunk, features: Mapping[str, Feature], adds_split: bool = False
) -> Iterator[dict[str, Any]]:
    """A value that isn't among `features` is a list, so that no type depends on the record."""
    refuse_damage(chunk)
    parsed = parse_examples(chunk.records)
    reader = "beam.io.tfrecordio" if chunk.shard.container == "tfrecord" else "its own library"
    for row in parsed.not_examples:
        raise DataError(f"{place_of(chunk, row)} is no Example. Read it with {reader}.")
    records = stored_records(parsed) if not parsed.steps else []
    for row in range(parsed.count):
        # The columns have each feature list's steps joined.
        stored, lists = (records[row], {}) if records else stored_record(chunk.records[row].as_py())
        try:
            record = _as_dict(stored, lists, features)
        except ValueError as error:
            raise DataError(f"{place_of(chunk, row)}: {error}.") from None
        if adds_split:
            record.setdefault("split", chunk.shard.split)
        yield record


def _as_dict(stored: Stored, lists: Lists, features: Mapping[str, Feature]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    named = _named(lists, stored, features) if lists else {}
    for name in dict.fromkeys([*features, *stored, *named]):
        feature = features.get(name)
        try:
            if name in named:
                value = restore_steps(name, feature, named[name], stored)
            else:
                value = restore(name, None if feature and feature.step else feature, stored)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        if value is not None:
            record[name] = value
    return record


def _named(lists: Lists, stored: Stored, features: Mapping[str, Feature]) -> Lists:
    context = {*stored, *(name for name, feature in features.items() if not feature.step)}
    # Of x and feature_lists/x, the longer is surely the list.
    names = sorted((n for n, f in features.items() if f.step and n not in stored), key=len)
    stated = {list_key(name, features[name]): name for name in names}
    return {stated.get(key) or list_name(key, context, lists): lists[key] for key in lists}


def stored_record(payload: bytes) -> tuple[Stored, Lists]:
    """Raises ValueError. For a single record, protobuf is much faster than `shards.parse`."""
    from google.protobuf.message import DecodeError

    from shardmill.shards import messages

    try:
        record = messages.Sequence.FromString(payload)
    except DecodeError:
        raise ValueError("it is no Example") from None
    context = {
        name: (kind.removesuffix("_list"), list(getattr(feature, kind).value))
        for name, feature in record.context.feature.items()
        if (kind := feature.WhichOneof("kind"))
    }
    if not record.HasField("feature_lists"):
        return context, {}
    lists = record.feature_lists.feature_list
    return context, {key: list(map(_step, lists[key].feature)) for key in sorted(lists)}


def _step(feature: Any) -> Step:
    kind = feature.WhichOneof("kind")
    values = kind and list(getattr(feature, kind).value)
    return (kind.removesuffix("_list"), values) if values else None


def restore_steps(name: str, feature: Feature | None, steps: list[Step], stored: Stored) -> Any:
    """As `restore`, for each step. `stored` is the context."""
    step, found = feature and feature.step, []
    sizes = {size: stored[size] for size in (step.shape_from if step else ()) if size in stored}
    for number, values in enumerate(steps):
        try:
            found.append(values and restore(name, step, {**sizes, name: values}))
        except ValueError as error:
            raise ValueError(f"at step {number:,} {error}") from None
    return found


def stored_records(parsed: Parsed) -> list[Stored]:
    records: list[dict[str, tuple[WireType, list[Any]]]] = [{} for _ in range(parsed.count)]
    for name, kinds in parsed.features.items():
        for kind, column in kinds.items():
            for record, values in zip(records, column.to_pylist(), strict=True):
                if values is not None:
                    record[name] = kind, values
    return list(records)


def restore(name: str, feature: Feature | None, stored: Stored) -> Any:
    """What a feature stands for, or None if it is absent. Encoded images stay bytes.

    Raises ValueError, with a clause, where the values don't fit the feature.
    """
    if feature is None:
        return stored[name][1] if name in stored else None
    kind, values = stored.get(name, (feature.type, []))
    if kind != feature.type:
        raise ValueError(f"is {kind}, but should be {feature.type}")
    if feature.encoding == "list":  # An empty array has no values, and shows only in its shape.
        is_present = values or any(size in stored for size in feature.shape_from)
        return _array(values, feature, stored) if is_present else None
    items = [_item(value, feature, stored) for value in values]
    if feature.is_list:
        return items if name in stored else None
    if len(items) > 1:
        raise ValueError(f"has {len(items):,} values, but should have one")
    return items[0] if items else None


def _item(value: Any, feature: Feature, stored: Stored) -> Any:
    if feature.encoding == "text":
        return value.decode("utf-8", "surrogateescape")
    if feature.encoding == "float64":
        if len(value) != 8:
            raise ValueError(f"has {len(value):,} bytes, but a float64 has 8")
        return struct.unpack("<d", value)[0]
    if feature.encoding == "tensor":
        array = read_tensor(value)
        if array is None or array.dtype.name != feature.dtype:
            raise ValueError(f"is no whole tensor of {feature.dtype}")
        return array.copy()
    if feature.encoding == "raw":
        return _array(value, feature, stored)
    return bool(value) if feature.dtype == "bool" else value


def _array(values: Any, feature: Feature, stored: Stored) -> Any:
    sizes = [size for name in feature.shape_from if name in stored for size in stored[name][1]]
    shape: Any = tuple(sizes) if feature.shape_from else feature.shape
    dtype = np.dtype(object if feature.dtype == "string" else feature.dtype).newbyteorder("<")
    try:
        flat = np.frombuffer(values, dtype) if feature.encoding == "raw" else values
        return np.array(flat, dtype).reshape(shape)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"doesn't hold a {feature.dtype} array of the shape {shape}") from None
