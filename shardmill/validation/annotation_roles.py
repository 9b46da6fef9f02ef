"""Which features hold boxes and masks: by a manifest's fields, or by the well-known layouts."""

from collections.abc import Collection
from dataclasses import dataclass

from shardmill.records.schema import Schema, WireType
from shardmill.shards.manifest import Manifest

EDGES = ("xmin", "ymin", "xmax", "ymax")
CLASS_MASK = "image/segmentation/class/encoded"
INSTANCE_MASKS = "image/object/mask"
_EDGES = tuple(f"image/object/bbox/{edge}" for edge in EDGES)
_LABELS = ("image/object/class/label", "image/object/bbox/label")  # The second is ImageNet's.
_NAME = "image/object/class/text"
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


@dataclass(frozen=True)
class BoxRoles:
    """Lists with a value for each box. Any of them may be absent from the records."""

    edges: tuple[str, ...]  # In the order of EDGES.
    label: str | None = None
    class_name: str | None = None
    masks: str | None = None
    extras: tuple[str, ...] = ()

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.edges, *filter(None, (self.label, self.class_name, self.masks)), *self.extras)


def usual_boxes(names: Collection[str]) -> BoxRoles | None:
    """`names` are from a sample, whose images may all happen to have no object."""
    if "image/encoded" not in names and not any(edge in names for edge in _EDGES):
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
        return usual_boxes(schema.features) if _EDGES[0] in schema.features else None
    label, name = stored("box_label", "int64"), stored("box_class_name", "bytes")
    if edges == EDGES and not (label or name):  # A table's own columns, in any unit.
        return None
    extras = tuple(filter(None, (stored(*extra) for extra in _EXTRAS.items())))
    return BoxRoles(edges, label, name, stored("instance_masks", "bytes"), extras)


def listed_mask(manifest: Manifest) -> str | None:
    name = manifest.schema.name_of("mask") or CLASS_MASK
    if name == "mask" and not manifest.options.get("masks"):  # Copied from others: any picture.
        return None
    feature = manifest.schema.features.get(name)
    return name if feature and feature.encoding == "image" else None
