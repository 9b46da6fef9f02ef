"""A schema for anyone's shards, from what their records hold.

Profile.of(parsed).merge(…).schema()
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.imaging.errors import BadImage
from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.records.schema import STEPS, Feature, Schema, WireType, merge_features, merge_shapes
from shardmill.shards.list_names import Renamed, list_key, list_name
from shardmill.shards.model import Parsed
from shardmill.shards.numbers import tensor_shape

# The names that tutorials and the well-known layouts use, likeliest first.
USUAL_NAMES: Mapping[str, tuple[WireType, tuple[str, ...]]] = {
    "label": ("int64", ("label", "image/class/label", "labels", "class", "image_class", "target")),
    "class_name": ("bytes", ("class_name", "image/class/text", "label", "labels", "class")),
    "path": ("bytes", ("path", "image/filename", "filename", "file_name", "image/source_id")),
    "height": ("int64", ("height", "image/height", "imgh", "img_height", "image_height", "rows")),
    "width": ("int64", ("width", "image/width", "imgw", "img_width", "image_width", "cols")),
    "channels": ("int64", ("channels", "image/channels", "imgc", "depth", "image/depth")),
}
USUAL_IMAGES = ("image", "image/encoded", "image_raw", "img", "img_raw", "image_bytes")
_LIST_DTYPES = {"int64": "int64", "float": "float32"}
# A feature list that was parsed with this mark is described step by step, as a reader needs it.
LIST_MARK = "\0steps\0"
_PROBED = 64  # A chunk's values are looked at one by one only if some of its first are images.


@dataclass(frozen=True)
class Values:
    """One feature's values of one type. In a marked feature list, a step counts as a record."""

    records: int  # That have at least one.
    shortest: int  # Among the records that have the feature at all.
    longest: int
    count: int
    is_text: bool = False
    images: int = 0
    decodable: int = 0  # Images whose header TensorFlow accepts.
    image: Feature | None = None  # What those decode to.
    tensor: Feature | None = None  # Only if every value is a tensor of one dtype.
    is_uneven: bool = False  # The images or tensors of one record's steps differ in shape.

    def merge(self, other: "Values") -> "Values":
        tensor = self.tensor if self.count else other.tensor
        if self.count and other.count:
            tensor = _same_tensors(self.tensor, other.tensor)
        return Values(
            self.records + other.records,
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
            self.count + other.count,
            self.is_text and other.is_text,
            self.images + other.images,
            self.decodable + other.decodable,
            _either_image(self.image, other.image),
            tensor,
            self.is_uneven or other.is_uneven,
        )


@dataclass(frozen=True)
class Profile:
    records: int = 0  # Examples and SequenceExamples.
    not_examples: int = 0
    values: Mapping[tuple[str, WireType], Values] = field(default_factory=dict)
    sequences: frozenset[str] = frozenset()  # The feature lists.
    steps: Counter[str] = field(default_factory=Counter)  # How many each has in all.
    uses: frozenset[tuple[str, bool, WireType]] = frozenset()  # As `Parsed.uses` gives them.

    @classmethod
    def of(cls, parsed: Parsed) -> "Profile":
        values = {
            (name, kind): _steps_of(name, kind, column, parsed.step_lengths[name])
            if name.startswith(LIST_MARK) and name in parsed.steps and len(kinds) == 1
            else _values_of(name, kind, column)
            for name, kinds in parsed.features.items()
            for kind, column in kinds.items()
        }
        others = len(parsed.not_examples)
        steps = Counter({name: int(each.clip(0).sum()) for name, each in parsed.steps.items()})
        uses = frozenset((name, is_list, kind) for name, is_list, kind, _ in parsed.uses())
        return cls(parsed.count - others, others, values, frozenset(parsed.steps), steps, uses)

    def merge(self, other: "Profile") -> "Profile":
        values = dict(self.values)
        for key, found in other.values.items():
            values[key] = values[key].merge(found) if key in values else found
        return Profile(
            self.records + other.records,
            self.not_examples + other.not_examples,
            values,
            self.sequences | other.sequences,
            self.steps + other.steps,
            self.uses | other.uses,
        )

    def types(self) -> dict[str, list[WireType]]:
        """Each feature's types, the commonest first."""
        types: dict[str, list[WireType]] = {}
        for name, kind in sorted(self.values, key=lambda k: (k[0], -self.values[k].records, k[1])):
            types.setdefault(name, []).append(kind)
        return types

    def mixed_types(self) -> dict[str, list[WireType]]:
        """The types of those features, and feature lists, that have several."""
        counts = Counter((name, is_list) for name, is_list, _ in self.uses)
        mixed = {name for (name, _), count in counts.items() if count > 1}
        return {name: kinds for name, kinds in self.types().items() if name in mixed}

    def schema(self, excused: Mapping[str, int] | None = None) -> Schema:
        """Never fails: a feature whose type changes gets its commonest one.

        `excused` counts, for a feature, the records of the splits that lack it altogether.
        """
        features = {
            name: self._feature(name, kinds[0], self.records - (excused or {}).get(name, 0))
            for name, kinds in self.types().items()
        }
        for name in sorted(self.sequences - set(features)):  # No record has a step of it.
            features[name] = Feature("bytes", STEPS, is_list=True)
        return Schema(_with_fields(_unmarked(features)))

    def name_here(self, name: str, feature: Feature) -> str:
        """What `values` calls a feature of the schema."""
        return LIST_MARK + list_key(name, feature) if feature.has_steps else name

    def _feature(self, name: str, kind: WireType, records: int) -> Feature:
        found = self.values[name, kind]
        is_step = name in self.sequences
        if is_step and not name.startswith(LIST_MARK):
            return Feature(kind, STEPS, is_list=True)
        optional = found.records < (self.steps[name] if is_step else records)
        plain = Feature(kind, "text" if found.is_text else None)
        if found.longest > 1:
            is_even = not optional and found.shortest == found.longest
            if is_even and is_step:
                return replace(plain, is_list=True, shape=(found.longest,))
            if is_even and kind in _LIST_DTYPES:
                return Feature(kind, "list", _LIST_DTYPES[kind], (found.longest,))
            return replace(plain, is_list=True, optional=optional)
        # Most values, not all, so that a broken image doesn't hide the feature.
        if found.images and (2 * found.images >= found.count or name.lower() in USUAL_IMAGES):
            is_known = found.image and found.decodable == found.count
            unknown = Feature("bytes", "image", "uint8", (None, None, None))
            return replace(found.image if found.image and is_known else unknown, optional=optional)
        return replace((not found.is_uneven and found.tensor) or plain, optional=optional)


def _unmarked(features: Mapping[str, Feature]) -> dict[str, Feature]:
    lists = {n.removeprefix(LIST_MARK): f for n, f in features.items() if n.startswith(LIST_MARK)}
    named = {name: f for name, f in features.items() if not name.startswith(LIST_MARK)}
    for key, feature in lists.items():
        name, step = list_name(key, named, lists), replace(feature.step or feature, has_steps=True)
        named[name] = step if name == key else Renamed(**vars(step), key=key)
    return named


def _steps_of(name: str, kind: WireType, joined: pa.Array, lengths: pa.Array) -> Values:
    ends = np.cumsum(np.concatenate([[0], lengths.flatten().to_numpy()]))
    steps = pa.LargeListArray.from_arrays(ends, joined.flatten())
    found = _values_of(name.removeprefix(LIST_MARK), kind, steps)
    array = found.image or found.tensor
    if array is None or array.has_one_shape:
        return found
    clips = (_values_of(name, kind, joined[row : row + 1]) for row in range(len(joined)))
    arrays = filter(None, (clip.image or clip.tensor for clip in clips))
    return replace(found, is_uneven=not all(array.has_one_shape for array in arrays))


def _values_of(name: str, kind: WireType, column: pa.Array) -> Values:
    lengths = pc.list_value_length(column).drop_null().to_numpy()
    longest = int(lengths.max(initial=0))
    shortest = int(lengths.min(initial=longest))
    found = Values(int(np.count_nonzero(lengths)), shortest, longest, int(lengths.sum()))
    if kind != "bytes":
        return found
    values = column.flatten()
    found = replace(found, is_text=_are_text(values), tensor=_tensors(values))
    if name.lower() in USUAL_IMAGES or any(map(_is_image, values[:_PROBED])):
        images = [_image(value.as_py()) for value in values if _is_image(value)]
        decodable = sum(image is not None for image in images)
        image = reduce(_either_image, set(images), None)
        return replace(found, images=len(images), decodable=decodable, image=image)
    return found


def _are_text(values: pa.Array) -> bool:
    try:
        texts = values.cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    # Dark pixels and small numbers are valid UTF-8 too.
    return not pc.any(pc.match_substring_regex(texts, r"[\x00-\x08]")).as_py()


def _is_image(value: pa.Scalar) -> bool:
    return sniff(memoryview(value.as_buffer())[:SNIFF_BYTES].tobytes()) in READABLE_FORMATS


def _image(data: bytes) -> Feature | None:
    from shardmill.imaging.decode import open_image

    try:
        image = open_image(data)
    except BadImage:
        return None
    if image.tensorflow_channels is None:
        return None
    shape = (image.size.height, image.size.width, image.tensorflow_channels)
    return Feature("bytes", "image", "uint16" if image.bits == 16 else "uint8", shape)


def _either_image(first: Feature | None, second: Feature | None) -> Feature | None:
    return merge_features("image", first, second) if first and second else first or second


def _tensors(values: pa.Array) -> Feature | None:
    if not pc.all(pc.starts_with(values, "\x08")).as_py():
        return None
    seen = set()
    for value in values:
        if (found := tensor_shape(value.as_py())) is None:
            return None
        seen.add(found)
    features: list[Feature | None] = [Feature("bytes", "tensor", *found) for found in seen]
    return reduce(_same_tensors, features)


def _same_tensors(first: Feature | None, second: Feature | None) -> Feature | None:
    if first is None or second is None or first.dtype != second.dtype:
        return None
    return replace(first, shape=merge_shapes(first.shape, second.shape))


def _with_fields(features: dict[str, Feature]) -> dict[str, Feature]:
    """Mark the image, its label and so on, where they go by another name."""
    spellings = {name.lower(): name for name in features}

    def usual(names: tuple[str, ...]) -> list[str]:
        return [spellings[name] for name in names if name in spellings]

    images = [n for n in (*usual(USUAL_IMAGES), *features) if features[n].encoding == "image"]
    if not images:  # In a table, `width` and `target` may be anything.
        return features
    candidates = {"image": images}
    for role, (kind, names) in USUAL_NAMES.items():
        typed = [name for name in usual(names) if features[name].type == kind]
        candidates[role] = [n for n in typed if not (features[n].is_list or features[n].is_array)]
    for role, fitting in candidates.items():
        # A feature that is named like a field stays that field.
        free = [name for name in fitting if name not in candidates]
        if free and role not in features:
            features[free[0]] = replace(features[free[0]], field=role)
    return features
