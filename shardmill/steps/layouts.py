"""Named presets of `features`, under the names that other tools read."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from shardmill.errors import UsageError
from shardmill.records.batch import Batch
from shardmill.records.schema import TEXT
from shardmill.steps.examples import build_examples

_IMAGE = {
    "image/encoded": "image",
    "image/format": "format",
    "image/filename": "path",
    "image/height": "height",
    "image/width": "width",
}
PRESETS = {
    "imagenet": {
        **_IMAGE,
        "image/colorspace": "colorspace",
        "image/channels": "channels",
        "image/class/label": "label",
        "image/class/synset": "synset",
        "image/class/text": "class_name",
    },
    "object-detection": {
        **_IMAGE,
        "image/source_id": "source_id",
        "image/key/sha256": "sha256",
        **{f"image/object/bbox/{side}": side for side in ("xmin", "xmax", "ymin", "ymax")},
        "image/object/class/text": "box_class_name",
        "image/object/class/label": "box_label",
        **{
            f"image/object/{name}": name
            for name in ("is_crowd", "area", "difficult", "truncated", "view")
        },
        "image/object/mask": "instance_masks",
    },
    "deeplab": {
        **_IMAGE,
        "image/channels": "channels",
        "image/segmentation/class/encoded": "mask",
        "image/segmentation/class/format": "mask_format",
    },
}
_NEEDS = {
    "imagenet": "a folder of images with classes",
    "object-detection": "boxes (COCO, VOC, YOLO or a box CSV)",
    "deeplab": "images and --masks",
}
# What only some sources have.
_IF_PRESENT = ("is_crowd", "area", "difficult", "truncated", "view", "instance_masks")
_COLORSPACES = {1: "GRAY", 2: "GRAYA", 3: "RGB", 4: "RGBA"}


def choose_layout(given: str, offered: Sequence[str], noun: str) -> str:
    """`offered` are the layouts that the source can be stored in, with its own first."""
    if given not in ("default", *offered):
        raise UsageError(f"--layout {given} needs {_NEEDS[given]}, and this source is {noun}.")
    return offered[0] if given == "default" else given


def wanted_fields(layout: str, stored: Mapping[str, str] | None) -> Collection[str]:
    return list((stored or PRESETS.get(layout, {})).values())


def build_in_layout(batch: Batch, layout: str, stored: Mapping[str, str] | None) -> Batch:
    """`stored` is the option `features`, which replaces the layout's preset."""
    if layout == "imagenet":
        batch = _with_imagenet_fields(batch)
    if stored is None and layout in PRESETS:
        lacked = set(_IF_PRESENT) - batch.schema.features.keys()
        stored = {name: field for name, field in PRESETS[layout].items() if field not in lacked}
    return build_examples(batch, stored)


def _with_imagenet_fields(batch: Batch) -> Batch:
    if not len(batch):
        return batch
    spaces = [_COLORSPACES[count] for count in batch.fields["channels"].to_pylist()]
    return batch.with_fields(
        {"colorspace": (TEXT, pa.array(spaces)), "synset": (TEXT, batch.fields["class_name"])}
    )
