"""Anyone's samples as features: a name for each member, and one type for each name."""

import json
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.records import tensors
from shardmill.records.schema import BYTES, FLOAT64, INT, TEXT, Feature, Schema
from shardmill.shards.containers.webdataset.ours import NOT_FINITE, read_npy, serialize_row
from shardmill.shards.containers.webdataset.tar import Sample

KEY = "__key__"

_IMAGE = Feature("bytes", "image", "uint8", (None, None, None))
_BOOL = Feature("int64", dtype="bool")
# Kinds of value that their neighbours decide on, with what they are if they have none.
_LONG = Feature("int64", "long")  # A float64 would round it.
_WORD = Feature("bytes", "word")  # Such as "NaN".
_SETTLED = {_LONG: INT, _WORD: TEXT}
_NUMBERS = (_BOOL, INT, FLOAT64)  # Each holds those before it.
_INTEGER_TYPES = ("cls", "cls2", "class", "count", "index", "inx", "id")
_TEXT_TYPES = ("txt", "text", "transcript")
_JSON_TYPES = ("json", "jsn")
_NATURAL = {"cls": "label", "txt": "text", "npy": "array"}
_NAMED_BY_STEM = ("npy", "bin", *_INTEGER_TYPES, *_TEXT_TYPES)


def decides_type(name: str) -> bool:
    """Whether a member must be read to tell its type."""
    return name.lower().rpartition(".")[2] in ("npy", *_INTEGER_TYPES, *_JSON_TYPES)


def survey(samples: Iterable[Sample]) -> Schema:
    """JSON's fields are optional, and members aren't."""
    features: dict[str, Feature] = {}
    fields: set[str] = set()
    for sample in samples:
        try:
            values = {} if sample.flaw else _values(sample, features)
        except ValueError:  # Reading reports it.
            continue
        for name, (feature, _, is_field) in values.items():
            features[name] = wider(features.get(name, feature), feature)
            if is_field:
                fields.add(name)
    return Schema(
        {n: replace(_settled(f), optional=n in fields) for n, f in sorted(features.items())}
    )


def example(sample: Sample, surveyed: Mapping[str, Feature]) -> bytes:
    """Raises ValueError for a member that isn't what its extension, or the survey, says."""
    row, features = {}, {}
    for name, (own, value, _) in _values(sample, surveyed).items():
        # No schema says that an unforeseen feature's bytes are a float64, so it is spelled out.
        feature = surveyed.get(name) or (TEXT if own.encoding == "float64" else _settled(own))
        if name in surveyed and not _holds(feature, own):
            raise ValueError(
                f"its {name} is {_settled(own).describe()}, and in each shard's first samples it "
                f"is {feature.describe()}"
            )
        row[name] = [_stored(item, feature) for item in (value if own.is_list else [value])]
        features[name] = feature
    return serialize_row(row, features)


def wider(first: Feature, second: Feature) -> Feature:
    """The type that holds the values of both. Text, as JSON, holds any."""
    if first == second:
        return first
    if first.is_list or second.is_list:
        return replace(wider(_item(first), _item(second)), is_list=True)
    pair = {first, second}
    if BYTES in pair or first.is_array or second.is_array:
        return BYTES
    if _LONG in pair:
        return _LONG if pair & {_BOOL, INT} else TEXT
    if pair <= {*_NUMBERS, _WORD}:
        return FLOAT64 if _WORD in pair else max(pair, key=_NUMBERS.index)
    return TEXT


def _holds(feature: Feature, own: Feature) -> bool:
    if own == feature or _settled(own) == feature:
        return True
    return _settled(wider(feature, own)) == feature


def _item(feature: Feature) -> Feature:
    return replace(feature, is_list=False)


def _settled(feature: Feature) -> Feature:
    return replace(_SETTLED.get(_item(feature), feature), is_list=feature.is_list)


def _values(sample: Sample, known: Collection[str]) -> dict[str, tuple[Feature, Any, bool]]:
    """A name that two would share goes to the first. The other keeps its longer one throughout."""
    found: dict[str, tuple[Feature, Any, bool]] = {KEY: (TEXT, sample.key, False)}

    def add(name: str, longer: str, feature: Feature, value: Any, is_field: bool = False) -> None:
        name = longer if name in found or longer in known else name
        if name in found:
            raise ValueError(f"two of its values are named {name}")
        found[name] = feature, value, is_field

    # Beside a photo, a PNG is its mask.
    for extension in sorted(sample.members, key=lambda e: (e.endswith(_JSON_TYPES), e == "png", e)):
        data = sample.members[extension]
        stem, _, kind = extension.rpartition(".")
        if kind in _JSON_TYPES:
            try:
                fields = list(_flattened(stem, json.loads(data)))
            except (ValueError, RecursionError) as error:
                raise ValueError(f"its {extension} isn't JSON ({error})") from None
            for name, value in fields:
                add(name or kind, f"{kind}/{name}", _type_of(value), value, is_field=True)
        elif f".{kind}" in IMAGE_EXTENSIONS:
            add(stem or "image", extension, _IMAGE, data)
        else:
            name = stem if stem and kind in _NAMED_BY_STEM else _NATURAL.get(extension, extension)
            add(name, extension, *_decoded(kind, data))
    return found


def _decoded(kind: str, data: bytes) -> tuple[Feature, Any]:
    if kind in _INTEGER_TYPES:
        try:
            return _type_of(number := int(data)), number
        except ValueError:
            return TEXT, data.strip()
    if kind == "npy" and b"O'" not in data.partition(b"\n")[0]:  # Objects are a pickle.
        array = read_npy(data)
        if array.dtype.name in tensors.DTYPES:
            return Feature("bytes", "tensor", array.dtype.name), (array, data)
    return TEXT if kind in _TEXT_TYPES else BYTES, data


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            key = key.encode(errors="backslashreplace").decode()
            yield from _flattened(f"{name}/{key}" if name else key, inner)
    elif value is not None and value != []:
        yield name, value


def _type_of(value: Any) -> Feature:
    if isinstance(value, list):
        kinds = {TEXT if isinstance(item, list) else _type_of(item) for item in value}
        found = kinds.pop()
        for kind in kinds:
            found = wider(found, kind)
        return replace(found, is_list=True)
    if isinstance(value, bool):
        return _BOOL
    if isinstance(value, int):
        return INT if abs(value) <= 2**53 else _LONG if -(2**63) <= value < 2**63 else TEXT
    return FLOAT64 if isinstance(value, float) else _WORD if value in NOT_FINITE else TEXT


def _stored(value: Any, feature: Feature) -> Any:
    if feature.type == "int64":
        return int(value)
    if feature.encoding == "float64":
        return struct.pack("<d", float(value))
    if isinstance(value, tuple):  # Arrays of several dtypes stay npy files.
        array, data = value
        return tensors.serialize_tensor(array) if feature.is_array else data
    if isinstance(value, bytes):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace")
