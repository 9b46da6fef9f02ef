"""Which features hold the image, its label, its boxes and so on, in anyone's shards."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.records.schema import STEPS, Schema, WireType
from shardmill.shards.described import stated_features
from shardmill.shards.infer import USUAL_IMAGES, USUAL_NAMES
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Dataset, Parsed
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import first_records
from shardmill.validation.figures import Splits
from shardmill.validation.sounds import is_wav

SAMPLED_RECORDS = 50  # The first of a shard, from which its roles are told.
_SHARDS_TO_SAMPLE = 3  # Of each split.
EDGES = ("xmin", "ymin", "xmax", "ymax")
CLASS_MASK = "image/segmentation/class/encoded"
INSTANCE_MASKS = "image/object/mask"
_EDGES = tuple(f"image/object/bbox/{edge}" for edge in EDGES)
_LABELS = ("image/object/class/label", "image/object/bbox/label")  # The second is ImageNet's.
_NAME = "image/object/class/text"
_POINTS: dict[str, tuple[str, WireType]] = {  # By the end of the usual name: the field and type.
    "x": ("keypoint_x", "float"),
    "y": ("keypoint_y", "float"),
    "visibility": ("keypoint_visibility", "int64"),
    "text": ("keypoint_name", "bytes"),
    "num": ("keypoint_count", "int64"),
}
_EXTRAS: dict[str, WireType] = {
    "is_crowd": "int64",
    "area": "float",
    "difficult": "int64",
    "truncated": "int64",
    "view": "bytes",
    "occluded": "int64",
    "group_of": "int64",
    "weight": "float",
}
_USUAL_SOUNDS = ("audio", "audio/encoded", "wav")
_DMVR = {"label": "clip/label/index", "class_name": "clip/label/text"}
_LAST_WORDS = {"id", "ids", "uid", "uuid", "guid", "key", "path", "filename", "url", "sha256"}


class KeypointRoles(NamedTuple):
    """Lists with equally many values for each box, but for `labelled`, which has one."""

    x: str
    y: str
    visibility: str
    name: str
    labelled: str


_USUAL_POINTS = KeypointRoles(*(f"image/object/keypoint/{end}" for end in _POINTS))


@dataclass(frozen=True)
class BoxRoles:
    """Lists with a value for each box. Any of them may be absent from the records."""

    edges: tuple[str, ...]  # In the order of EDGES.
    label: str | None = None
    class_name: str | None = None
    masks: str | None = None
    extras: tuple[str, ...] = ()
    keypoints: KeypointRoles = _USUAL_POINTS

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.edges, *filter(None, (self.label, self.class_name, self.masks)), *self.extras)


def usual_boxes(names: Collection[str]) -> BoxRoles | None:
    """`names` are from a sample, whose images may all happen to have no object."""
    if not any(name in names for name in ("image/encoded", *_EDGES, _USUAL_POINTS.x)):
        return None
    label = next((name for name in _LABELS if name in names), None)
    label = label or _LABELS["image/class/synset" in names]
    extras = tuple(f"image/object/{extra}" for extra in _EXTRAS)
    return BoxRoles(_EDGES, label, _NAME, INSTANCE_MASKS, extras)


def listed_boxes(schema: Schema) -> BoxRoles | None:
    def stored(field: str, kind: WireType) -> str | None:
        name = schema.name_of(field)
        # A table's column may have the same name, and one value.
        fits = name and schema.features[name].type == kind and schema.features[name].is_list
        return name if fits else None

    edges = tuple(filter(None, (stored(edge, "float") for edge in EDGES)))
    if len(edges) < len(EDGES):  # A copy of others' shards keeps their names.
        is_usual = _EDGES[0] in schema.features or _USUAL_POINTS.x in schema.features
        return usual_boxes(schema.features) if is_usual else None
    label, name = stored("box_label", "int64"), stored("box_class_name", "bytes")
    if edges == EDGES and not (label or name):  # A table's own columns, in any unit.
        return None
    extras = tuple(filter(None, (stored(*extra) for extra in _EXTRAS.items())))
    points = zip(_POINTS.values(), _USUAL_POINTS, strict=True)
    keypoints = KeypointRoles(*(stored(*own) or usual for own, usual in points))
    return BoxRoles(edges, label, name, stored("instance_masks", "bytes"), extras, keypoints)


def listed_mask(manifest: Manifest) -> str | None:
    name = manifest.schema.name_of("mask") or CLASS_MASK
    if name == "mask" and not manifest.options.get("masks"):  # Copied from others: any picture.
        return None
    feature = manifest.schema.features.get(name)
    return name if feature and feature.encoding == "image" else None


@dataclass(frozen=True)
class Roles:
    images: tuple[str, ...] = ()  # Features of encoded images, the main one first. No masks.
    raw_image: str | None = None  # Uncompressed pixels.
    label: str | None = None  # Class ids.
    class_name: str | None = None
    path: str | None = None
    height: str | None = None
    width: str | None = None
    channels: str | None = None
    boxes: BoxRoles | None = None
    mask: str | None = None  # A class id for each pixel.
    sounds: tuple[str, ...] = ()  # Features of WAV files, the main one first.
    is_video: bool = False  # The main image is a feature list, with a frame for each step.

    @property
    def main(self) -> str | None:
        """The feature by which a record is shown, and known again."""
        return self.image or next(iter(self.sounds), None)

    @property
    def noun(self) -> str:
        """What `main` holds."""
        return "video" if self.is_video else "sound" if self.sounds and not self.image else "image"

    @property
    def image(self) -> str | None:
        return self.images[0] if self.images else self.raw_image

    @property
    def masks(self) -> tuple[str, ...]:
        """The features of class masks and instance masks."""
        return tuple(filter(None, (self.mask, self.boxes.masks if self.boxes else None)))

    def mask_names(self, labels: tuple[str | None, ...]) -> dict[int, str]:
        """By id. A manifest's classes are the masks' only if nothing else has labels."""
        named = () if self.boxes or self.label else labels
        return {id: name for id, name in enumerate(named) if name}


def roles_in(dataset: Dataset) -> Roles:
    needs_sample = not dataset.manifest or plain_bytes(dataset.manifest)
    roles = find_roles(list(_sample(dataset)) if needs_sample else [], dataset.manifest)
    stated = Schema(stated_features(dataset.described))
    label = stated.name_of("label")
    has_classes = label and any(each.schema.labels for each in dataset.described)
    return replace(roles, label=label) if has_classes else roles


def _sample(dataset: Dataset) -> Iterator[Parsed]:
    by_split = sorted(dataset.shards, key=lambda shard: shard.split)
    for _, shards in itertools.groupby(by_split, key=lambda shard: shard.split):
        for shard in itertools.islice(shards, _SHARDS_TO_SAMPLE):
            yield parse_examples(first_records(shard, SAMPLED_RECORDS).records)


def plain_bytes(manifest: Manifest) -> list[str]:
    """A pipeline's own bytes are stored unseen, so the manifest can't say if they are images."""
    features = manifest.schema.features.items()
    return [name for name, f in features if f.type == "bytes" and f.encoding in (None, STEPS)]


def find_roles(sample: Collection[Parsed], manifest: Manifest | None) -> Roles:
    """From the manifest, and what it leaves open from the first records of some shards."""
    roles = _image_roles(sample, manifest)
    if manifest:
        features = manifest.schema.features
        typed = {(name, f.type) for name, f in features.items()}
        lists = {name for name, f in features.items() if f.step}
        unseen = plain_bytes(manifest)
        sounds = [name for name, f in features.items() if f.encoding == "audio"]
    else:
        typed = _typed(sample)
        lists = {name for parsed in sample for name in parsed.steps}
        unseen, sounds = sorted(name for name, kind in typed if kind == "bytes"), []
    found = (name for name in unseen if _mostly(is_wav, name, sample, _USUAL_SOUNDS))
    sounds += sorted(found, key=lambda name: name.lower() not in _USUAL_SOUNDS)
    label, class_name = (
        getattr(roles, role) or (name if (name, USUAL_NAMES[role][0]) in typed else None)
        for role, name in _DMVR.items()
    )
    is_video = bool(roles.images) and roles.image in lists
    return replace(
        roles, label=label, class_name=class_name, sounds=tuple(sounds), is_video=is_video
    )


def _typed(sample: Collection[Parsed]) -> set[tuple[str, WireType]]:
    return {(name, kind) for p in sample for name, kinds in p.features.items() for kind in kinds}


def _image_roles(sample: Collection[Parsed], manifest: Manifest | None) -> Roles:
    if manifest:
        unseen = [name for name in plain_bytes(manifest) if _are_images(name, sample)]
        return _from_manifest(manifest, sorted(unseen, key=lambda n: n.lower() not in USUAL_IMAGES))
    typed = _typed(sample)
    by_spelling = {(name.lower(), kind): name for name, kind in sorted(typed)}

    def first_of(kind: WireType, names: Collection[str]) -> str | None:
        return next(
            (by_spelling[name, kind] for name in names if (name, kind) in by_spelling), None
        )

    images = [name for name, kind in sorted(typed) if kind == "bytes" and _are_images(name, sample)]
    # DeepLab 2 keeps raw panoptic ids under the same name. A sample may also lack masks by chance.
    names = {name for name, _ in typed}
    has_mask = CLASS_MASK in images or ("image/encoded" in names and CLASS_MASK not in names)
    images = [name for name in images if name not in (CLASS_MASK, INSTANCE_MASKS)]
    images.sort(key=lambda name: name.lower() not in USUAL_IMAGES)
    found: dict[str, Any] = {role: first_of(*usual) for role, usual in USUAL_NAMES.items()}
    has_size = found["height"] and found["width"]
    raw_image = first_of("bytes", USUAL_IMAGES) if has_size and not images else None
    mask = CLASS_MASK if has_mask else None
    return Roles(tuple(images), raw_image, **found, boxes=usual_boxes(names), mask=mask)


def _from_manifest(manifest: Manifest, unseen_images: list[str]) -> Roles:
    schema = manifest.schema
    found: dict[str, Any] = {role: schema.name_of(role) for role in USUAL_NAMES}
    for role, name in found.items():  # A table may have a column of that name, and any type.
        if name and (
            schema.features[name].type != USUAL_NAMES[role][0] or schema.features[name].is_array
        ):
            found[role] = None
    boxes, mask = listed_boxes(schema), listed_mask(manifest)
    mask = mask or (CLASS_MASK if CLASS_MASK in unseen_images else None)
    taken = {mask, *(boxes.features if boxes else ())}
    found = {role: None if name in taken else name for role, name in found.items()}
    listed = [name for name, f in schema.features.items() if f.encoding == "image"]
    images = tuple(name for name in (*listed, *unseen_images) if name not in taken)
    image = schema.name_of("image")
    is_raw = image and schema.features[image].encoding == "raw"
    return Roles(images, image if is_raw else None, **found, boxes=boxes, mask=mask)


def _are_images(name: str, sample: Collection[Parsed]) -> bool:
    return _mostly(lambda head: sniff(head) in READABLE_FORMATS, name, sample, USUAL_IMAGES)


def _mostly(
    fits: Callable[[bytes], bool], name: str, sample: Collection[Parsed], usual: Collection[str]
) -> bool:
    """Most values, not all, so that a broken one is found and doesn't hide the feature."""
    columns = (parsed.features.get(name, {}).get("bytes") for parsed in sample)
    values = [value for column in columns if column is not None for value in column.flatten()[:100]]
    heads = [value.as_buffer()[:SNIFF_BYTES].to_pybytes() for value in values]
    count = sum(map(fits, heads))
    return count > 0 and (2 * count >= len(heads) or name.lower() in usual)


def is_identifier(name: str, splits: Splits, roles: Roles) -> bool:
    if name in (roles.label, roles.class_name):
        return False
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)
    is_named_so = bool(words) and words[-1].lower() in _LAST_WORDS
    return name == roles.path or is_named_so or _is_counter(name, splits)


def _is_counter(name: str, splits: Splits) -> bool:
    """Integers that don't repeat and leave few gaps, as row numbers do."""
    found = (split["features"].get(name) for split in splits.values())
    features = [feature for feature in found if feature and "min" in feature]
    if not features or any(feature["type"] != "int64" for feature in features):
        return False
    values = sum(feature.get("values", 0) for feature in features)
    distinct = sum(feature.get("distinct", 0) for feature in features)
    span = max(f["max"] for f in features) - min(f["min"] for f in features)
    return distinct >= 0.97 * values and span < 2 * values  # `distinct` may be an estimate.
