"""Examples as the members that webdataset's decoders know, and back, by the manifest's schema."""

import base64
import contextlib
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.errors import DataError
from shardmill.imaging.sniff import sniff
from shardmill.records import binary, examples, tensors
from shardmill.records.schema import Feature, Schema
from shardmill.shards.containers.webdataset.tar import Members
from shardmill.shards.numbers import read_tensor
from shardmill.shards.parse import parse_examples

Row = dict[str, list[Any]]  # Each feature's values. A float is its four bytes, so NaNs stay exact.

NOT_FINITE = ("NaN", "-NaN", "Infinity", "-Infinity")  # JSON has no such numbers.
_TO_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_TYPES = {"int64": pa.int64(), "float": pa.binary(4), "bytes": pa.large_binary()}
_TAGS = {"bytes": 1, "float": 2, "int64": 3}
_FEW = 64
_WIRE_DTYPES = {"int64": "<i8", "float": "<f4"}
_SPELLINGS = {
    np.array(float(word), dtype).tobytes(): word for word in NOT_FINITE for dtype in ("<f4", "<f8")
}


class Layout:
    """Which features have members of their own. The others, and values that don't fit, are JSON."""

    def __init__(self, schema: Schema) -> None:
        self.features = dict(sorted(schema.features.items()))
        single = {name: f for name, f in self.features.items() if not f.is_list}
        images = [
            n
            for n, f in single.items()
            if f.encoding in ("image", "audio") and (f.field or n) != "mask"
        ]
        image, label = schema.name_of("image"), schema.name_of("label") or ""
        self._image = image if image in images else next(iter(images), None)
        is_class = label in single and single[label].type == "int64" and not single[label].is_array
        self._label = label if is_class else None
        self._stems: dict[str, str] = {}  # What comes before the type in a member's extension.
        for name, feature in self.features.items():
            is_bytes = name in single and (feature.type, feature.encoding) == ("bytes", None)
            if name in (self._image, self._label):
                self._stems[name] = ""
            elif is_bytes or (feature.is_array and feature.dtype != "string"):
                # webdataset lowers the case, and doesn't decode what starts with an underscore.
                stem = re.sub("[^a-z0-9]+", "_", (feature.field or name).lower()).strip("_")[:32]
                is_free = stem and stem not in self._stems.values()
                self._stems[name] = stem if is_free else f"{stem}-{len(self._stems)}"
        self._names = {stem: name for name, stem in self._stems.items() if stem}

    def samples(self, records: pa.Array) -> Iterator[Members]:
        columns = self._columns(records)
        for row in range(len(records)):
            members: dict[str, bytes] = {}
            fields = {}
            for name, feature in self.features.items():
                values = columns[name][row] or []
                if name not in self._stems:
                    fields[name] = _to_json(values, feature)
                elif values:
                    sizes = (n for size in feature.shape_from for n in columns[size][row] or ())
                    if own := self._members(name, values, tuple(sizes) or feature.shape):
                        members |= own
                    else:
                        fields[name] = _to_json(values, feature)
            members["json"] = _TO_JSON(fields).encode()
            yield members

    def row(self, members: Members) -> Row:
        """Raises ValueError for members that `samples` can't have made."""
        row: Row = {}
        for extension, data in members.items():
            stem, dot, _ = extension.partition(".")
            if extension == "json":
                row |= self._fields(data)
                continue
            name = self._names.get(stem) if dot else self._label if stem == "cls" else self._image
            if name is None:
                raise ValueError(f"the manifest has no feature for its {extension}")
            if extension == "cls":
                row[name] = [_int64(data)]
            elif extension.endswith(".npy"):
                row[name] = _stored(read_npy(data), self.features[name])
            else:
                row.setdefault(name, []).append(data)
        return row

    def lacking(self, members: Members) -> list[str]:
        """The members that every sample has, and this one doesn't."""
        lacking = [] if "json" in members else ["json"]
        stems = {extension.partition(".")[0] for extension in members}
        for name, stem in self._stems.items():
            if name == self._image:
                stem, is_there = (
                    self.features[name].encoding or "",
                    any("." not in e for e in members.keys() - {"cls", "json"}),
                )
            else:
                is_there = (stem := stem or "cls") in stems
            if not (is_there or self.features[name].optional or self.features[name].is_list):
                lacking.append(stem)
        return lacking

    def _columns(self, records: pa.Array) -> dict[str, list[Any]]:
        parsed = parse_examples(records)
        if len(parsed.not_examples) or parsed.steps:
            raise _refusal("SequenceExamples" if parsed.steps else "records that aren't Examples")
        columns = dict.fromkeys(self.features, [None] * len(records))
        for name, kinds in parsed.features.items():
            if name not in self.features or set(kinds) != {self.features[name].type}:
                raise _refusal(f"{name!r}, whose type changes between records")
            [(kind, column)] = kinds.items()
            columns[name] = column.view(pa.large_list(_TYPES[kind])).to_pylist()
        return columns

    def _members(self, name: str, values: list[Any], shape: Any) -> Members | None:
        feature, stem = self.features[name], self._stems[name]
        if feature.encoding == "image" and feature.is_list:
            return {f"{stem}.{n}.{_image_type(data)}": data for n, data in enumerate(values)}
        if len(values) > 1 and feature.encoding != "list":
            return None
        if name == self._label:
            return {"cls": b"%d" % values[0]}
        if feature.encoding in ("image", "audio", None):
            kind = {"audio": "wav", None: "bin"}.get(feature.encoding) or _image_type(values[0])
            return {f"{stem}.{kind}" if stem else kind: values[0]}
        array = _array(values, feature, shape)
        if array is None or _stored(array, feature) != values:
            return None
        np.save(file := io.BytesIO(), array, allow_pickle=False)
        return {f"{stem}.npy": file.getvalue()}

    def _fields(self, data: bytes) -> Row:
        try:
            return {
                name: [
                    _from_json(item, self.features[name])
                    for item in (value if isinstance(value, list) else [value])
                ]
                for name, value in json.loads(data).items()
                if value is not None
            }
        except (KeyError, TypeError, AttributeError, OverflowError):
            raise ValueError("its json doesn't have the manifest's features") from None


def serialize_row(row: Row, features: Mapping[str, Feature]) -> bytes:
    """The bytes that `examples.serialize` gives, which is slow for a few records."""
    pieces: list[bytes] = []
    for name in sorted(row):
        kind, values = features[name].type, row[name]
        if kind == "bytes":
            values = [piece for v in values for piece in (binary.delimiter(1, len(v)), v)]
        elif kind == "int64" and len(values) > _FEW:
            values = [binary.contents(binary.varints(np.array(values, np.int64)))]
        elif kind == "int64":
            values = [binary.varint(value % 2**64) for value in values]
        if size := sum(map(len, values)):
            pieces += examples.entry_header(name, _TAGS[kind], kind != "bytes", size), *values
    return b"".join([binary.delimiter(1, sum(map(len, pieces))), *pieces])


def read_npy(data: bytes) -> NDArray[Any]:
    """Raises ValueError for an array of objects, which is a pickle."""
    try:
        array: NDArray[Any] = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # A damaged header fails in many ways.
        raise ValueError(f"an npy member can't be read ({error})") from None
    return array


def _int64(value: Any) -> int:
    if not -(2**63) <= (number := int(value)) < 2**63:
        raise ValueError(f"{number} is too large for an int64")
    return number


def _refusal(what: str) -> DataError:
    return DataError(f"WebDataset can't hold {what}. Use --container tfrecord or arrayrecord.")


def _image_type(data: bytes) -> str:
    found = sniff(data) or "bin"
    return "jpg" if found == "jpeg" else found


def _array(values: list[Any], feature: Feature, shape: Any) -> NDArray[Any] | None:
    if feature.encoding == "tensor":
        return read_tensor(values[0])
    dtype = np.dtype(feature.dtype).newbyteorder("<")
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        if feature.encoding == "raw":
            flat = np.frombuffer(values[0], dtype)
        elif feature.type == "float":
            flat = np.frombuffer(b"".join(values), "<f4").astype(dtype)
        else:
            flat = np.array(values, np.int64).astype(dtype)
        return flat if shape is None or None in shape else flat.reshape(shape)
    return None


def _stored(array: NDArray[Any], feature: Feature) -> list[Any]:
    if feature.encoding != "list":
        return [
            tensors.serialize_tensor(array) if feature.encoding == "tensor" else array.tobytes()
        ]
    with np.errstate(all="ignore"):
        flat = array.astype(_WIRE_DTYPES[feature.type]).reshape(-1)
    return list((flat.view("V4") if feature.type == "float" else flat).tolist())


def _float_type(feature: Feature) -> str | None:
    return "<f4" if feature.type == "float" else "<f8" if feature.encoding == "float64" else None


def _to_json(values: list[Any], feature: Feature) -> Any:
    if feature.type != "int64":
        values = [_spelled(value, feature) for value in values]
    elif feature.dtype == "bool":
        values = [bool(value) if value in (0, 1) else value for value in values]
    if feature.is_list or feature.encoding == "list" or len(values) > 1:
        return values
    return values[0] if values else None


def _spelled(value: bytes, feature: Feature) -> Any:
    try:
        if dtype := _float_type(feature):
            [number] = np.frombuffer(value, dtype).tolist()
            return number if math.isfinite(number) else _SPELLINGS[value]
        return value.decode()
    except (ValueError, KeyError):
        return {"base64": base64.b64encode(value).decode()}


def _from_json(value: Any, feature: Feature) -> Any:
    if feature.type == "int64":
        return _int64(value)
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    dtype = _float_type(feature)
    return np.array(float(value), dtype).tobytes() if dtype else value.encode()
