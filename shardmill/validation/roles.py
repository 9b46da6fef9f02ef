"""Which features hold the image, its label, its size, its source and so on, in anyone's shards."""

from collections.abc import Collection
from dataclasses import dataclass

from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.records.schema import WireType
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Parsed
from shardmill.shards.usual_names import USUAL_IMAGES, USUAL_NAMES
from shardmill.validation.annotation_roles import (
    CLASS_MASK,
    INSTANCE_MASKS,
    BoxRoles,
    listed_boxes,
    listed_mask,
    usual_boxes,
)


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


def find_roles(sample: Collection[Parsed], manifest: Manifest | None) -> Roles:
    """From the manifest where there is one, else from the first records of some shards."""
    if manifest:
        return _from_manifest(manifest)
    typed = {
        (name, kind)
        for parsed in sample
        for name, kinds in parsed.features.items()
        for kind in kinds
    }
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
    found = {role: first_of(*usual) for role, usual in USUAL_NAMES.items()}
    has_size = found["height"] and found["width"]
    raw_image = first_of("bytes", USUAL_IMAGES) if has_size and not images else None
    mask = CLASS_MASK if has_mask else None
    return Roles(tuple(images), raw_image, **found, boxes=usual_boxes(names), mask=mask)


def _from_manifest(manifest: Manifest) -> Roles:
    schema = manifest.schema
    found = {role: schema.name_of(role) for role in USUAL_NAMES}
    for role, name in found.items():  # A table may have a column of that name, and any type.
        if name and (
            schema.features[name].type != USUAL_NAMES[role][0] or schema.features[name].is_array
        ):
            found[role] = None
    boxes, mask = listed_boxes(schema), listed_mask(manifest)
    taken = {mask, *(boxes.features if boxes else ())}
    found = {role: None if name in taken else name for role, name in found.items()}
    images = tuple(
        name for name, f in schema.features.items() if f.encoding == "image" and name not in taken
    )
    image = schema.name_of("image")
    is_raw = image and schema.features[image].encoding == "raw"
    return Roles(images, image if is_raw else None, **found, boxes=boxes, mask=mask)


def _are_images(name: str, sample: Collection[Parsed]) -> bool:
    """Most values, not all, so that a broken image is found and doesn't hide the feature."""
    columns = (parsed.features.get(name, {}).get("bytes") for parsed in sample)
    values = [value for column in columns if column is not None for value in column.flatten()[:100]]
    heads = [value.as_buffer()[:SNIFF_BYTES].to_pybytes() for value in values]
    count = sum(sniff(head) in READABLE_FORMATS for head in heads)
    return count > 0 and (2 * count >= len(heads) or name.lower() in USUAL_IMAGES)
