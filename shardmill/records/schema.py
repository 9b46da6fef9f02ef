"""What a data set's features are, and so how to read them back."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from shardmill.errors import DataError, UsageError, did_you_mean

WireType = Literal["int64", "float", "bytes"]
Labels = tuple[str | None, ...]  # Class names by id, with None in the gaps.
Shape = tuple[int | None, ...]
STEPS = "steps"  # In place of an encoding: a feature list whose steps are only known to be lists.


@dataclass(frozen=True)
class Feature:
    type: WireType
    # What the values stand for: text, image (an encoded file), audio (a 16-bit WAV), tensor (a
    # TensorProto), raw (an array's bytes), list (an array's numbers) or float64 (eight bytes each).
    # None: themselves.
    encoding: str | None = None
    dtype: str | None = None  # To restore, as NumPy names it.
    shape: Shape | None = None  # None where a size, or the number of sizes, varies.
    shape_from: tuple[str, ...] = ()  # The features that give each record's own shape.
    is_list: bool = False
    optional: bool = False  # Some of a split's records have it, and some don't.
    field: str | None = None  # What it holds, where it is stored under another name.
    has_steps: bool = False  # It is a SequenceExample's feature list. All else is said of one step.
    # Its values come from `key=value` folders. That is no part of its type, so it isn't compared.
    is_partition: bool = dataclasses.field(default=False, compare=False)

    @property
    def step(self) -> "Feature | None":
        """What each step holds, if this is a feature list."""
        if self.encoding == STEPS:
            return replace(self, encoding=None)
        return replace(self, has_steps=False) if self.has_steps else None

    @property
    def is_array(self) -> bool:
        return self.encoding in ("image", "audio", "tensor", "raw", "list")

    @property
    def length(self) -> int | None:
        """Of a list of plain values that is as long in every record."""
        return self.shape[0] if self.is_list and self.shape and not self.is_array else None

    @property
    def has_one_shape(self) -> bool:
        return not self.is_array or (self.shape is not None and None not in self.shape)

    def describe(self) -> str:
        plain = self.encoding if self.encoding in ("text", "float64") else self.type
        return " ".join(filter(None, (self.dtype, self.encoding))) if self.dtype else str(plain)

    def describe_whole(self, item: str | None = None) -> str:
        """With the lists around its values, for which `item` may be another word."""
        one = f"{'a list of ' * self.is_list}{item or self.describe()}"
        return f"a feature list whose steps are {one}" if self.has_steps else one

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
            if value != self.__dataclass_fields__[name].default
        }


INT = Feature("int64")
FLOAT = Feature("float")
FLOAT64 = Feature("bytes", "float64")
TEXT = Feature("bytes", "text")
BYTES = Feature("bytes")
IMAGE_DATA = Feature("bytes", "unchecked")  # An image file's content, until that step checks it.
IMAGE_FILE = Feature("bytes", "file")  # An image's path, until the image step reads it.
WORKING = Feature("bytes", "working")  # For the steps alone, and never stored.


@dataclass(frozen=True)
class Schema:
    features: Mapping[str, Feature] = dataclasses.field(default_factory=dict)
    labels: Labels = ()

    @property
    def feature_lists(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.step]

    def with_features(self, features: Mapping[str, Feature]) -> "Schema":
        return replace(self, features={**self.features, **features})

    def merge(self, other: "Schema") -> "Schema":
        """The schema of two sets of records together."""
        features = dict(self.features)
        for name, feature in other.features.items():
            features[name] = merge_features(name, features.get(name, feature), feature)
        return Schema(features, self.labels or other.labels)

    def select(self, stored: Mapping[str, str]) -> "Schema":
        """Keep the fields that `stored` (stored name → field) lists, under their stored names."""
        names = {field: name for name, field in stored.items()}
        features = {}
        for name, field in stored.items():
            if field not in self.features:
                raise UsageError(
                    f"features: there is no field {field!r} to store as {name!r}."
                    f"{did_you_mean(field, self.features)} "
                    f"The fields are {', '.join(self.features)}."
                )
            feature = self.features[field]
            if needed := [size for size in feature.shape_from if size not in names]:
                raise UsageError(
                    f"features: the shape of {field} can vary, so it can't be read back unless "
                    f"{', '.join(needed)} is stored too."
                )
            features[name] = replace(
                feature,
                field=None if name == field else field,
                shape_from=tuple(names[size] for size in feature.shape_from),
            )
        return replace(self, features=features)

    def name_of(self, field: str) -> str | None:
        """The name under which a field is stored."""
        return next((name for name, f in self.features.items() if (f.field or name) == field), None)


def merge_features(name: str, first: Feature, second: Feature) -> Feature:
    if first == second:
        return first
    if bool(first.step) != bool(second.step):
        raise DataError(
            f"{name!r} is a list of steps in some records, and not in others. "
            "Give each a list of lists, or name the type with schema=."
        )
    dtype = first.dtype
    # A decoder rescales 8 bits to 16, which would turn a mask's ids into others.
    if first.encoding == second.encoding == "image" and first.field != "mask":
        dtype = "uint16" if "uint16" in (first.dtype, second.dtype) else "uint8"
    elif (first.type, first.encoding, first.dtype) != (second.type, second.encoding, second.dtype):
        one, another = sorted([first.describe(), second.describe()])
        advice = (
            "Use --color rgb, or --image-encoding png."
            if (first.field or name) == "image" and first.encoding == "raw"
            else "Give its values one type, or name the type with schema=."
        )
        raise DataError(f"{name!r} is {one} in some records and {another} in others. {advice}")
    return replace(
        first,
        dtype=dtype,
        shape=merge_shapes(first.shape, second.shape),
        is_list=first.is_list or second.is_list,
        optional=first.optional or (first.has_steps and second.optional),
    )


def merge_shapes(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def class_ids(labels: Labels) -> dict[str, int]:
    return {name: number for number, name in enumerate(labels) if name is not None}
