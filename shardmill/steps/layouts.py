"""The last step: records become Examples, under the names of a layout that other tools read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shardmill.errors import UsageError
from shardmill.media import CODECS, codec_of, media_in
from shardmill.records import binary, framing
from shardmill.records.batch import Batch
from shardmill.records.examples import feature_list_entries, feature_lists, map_entries, serialize
from shardmill.records.schema import TEXT, WORKING, Schema
from shardmill.steps.catalog import marked

_IMAGE = {
    "image/encoded": "image",
    "image/format": "format",
    "image/filename": "path",
    "image/height": "height",
    "image/width": "width",
}
KEYPOINTS = {
    "image/object/keypoint/x": "keypoint_x",
    "image/object/keypoint/y": "keypoint_y",
    "image/object/keypoint/visibility": "keypoint_visibility",
    "image/object/keypoint/num": "keypoint_count",
    "image/object/keypoint/text": "keypoint_name",
}
PRESETS = {
    "imagenet": {
        **_IMAGE,
        "image/colorspace": "colorspace",
        "image/channels": "channels",
        "image/class/label": "label",
        "image/class/synset": "synset",
        "image/class/text": "class_name",
        "image/caption": "caption",
    },
    "object-detection": {
        **_IMAGE,
        "image/source_id": "source_id",
        "image/key/sha256": "sha256",
        "image/caption": "caption",
        **{f"image/object/bbox/{side}": side for side in ("xmin", "xmax", "ymin", "ymax")},
        "image/object/class/text": "box_class_name",
        "image/object/class/label": "box_label",
        **{
            f"image/object/{name}": name
            for name in ("is_crowd", "area", "difficult", "truncated", "view")
        },
        "image/object/mask": "instance_masks",
        **KEYPOINTS,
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
    "object-detection": "boxes (COCO, VOC, YOLO, labelme, CVAT, a box CSV or a table's objects)",
    "deeplab": "images and --masks, or shapes from labelme or CVAT",
}
# What only some sources have.
_IF_PRESENT = {"is_crowd", "area", "difficult", "truncated", "view", "instance_masks", "caption"}
_IF_PRESENT |= {*KEYPOINTS.values()}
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
        lacked = _IF_PRESENT - batch.schema.features.keys()
        stored = {name: field for name, field in PRESETS[layout].items() if field not in lacked}
    return build_examples(batch, stored)


def _with_imagenet_fields(batch: Batch) -> Batch:
    if not len(batch):
        return batch
    spaces = [_COLORSPACES[count] for count in batch.fields["channels"].to_pylist()]
    return batch.with_fields(
        {"colorspace": (TEXT, pa.array(spaces)), "synset": (TEXT, batch.fields["class_name"])}
    )


def build_examples(batch: Batch, stored: Mapping[str, str] | None = None) -> Batch:
    """Serialize a batch's records. `stored` maps each stored name to its field."""
    if not len(batch):
        return replace(batch, fields={}, schema=replace(batch.schema, features={}), examples=None)
    if batch.examples is not None:  # Records that are copied as they are.
        return batch
    features = batch.schema.features
    if working := [name for name in features if features[name].encoding == WORKING.encoding]:
        batch = batch.without(working)
    if stored is None:
        stored = _codec_names(batch.schema)
    if stored is not None:
        fields = {name: batch.fields.get(field) for name, field in stored.items()}
        batch = replace(batch, schema=batch.schema.select(stored), fields=fields)
    if batch.origin["cache_entry"].null_count < len(batch):
        batch = batch.with_origin(cache_entry=_marked_cache_entries(batch))
    lists = [name for name in batch.fields if batch.schema.features[name].has_steps]
    return replace(batch, examples=serialize(batch.fields, len(batch), lists))


def _codec_names(schema: Schema) -> dict[str, str] | None:
    for name in CODECS.keys() & schema.features.keys():
        if (codec := codec_of(schema.features[name])) and codec.stored_names:
            return {codec.stored_names.get(field, field): field for field in schema.features}
    return None


def _marked_cache_entries(batch: Batch) -> pa.Array | None:
    """A stored value ends its feature, so the size of what follows in the record locates it."""
    schema, fields = batch.schema, batch.fields
    name = media_in(schema)
    if name is None:
        return None
    lists = [n for n in fields if schema.features[n].has_steps]
    if name in lists:
        later = [piece for n in lists if n > name for piece in feature_list_entries(n, fields[n])]
    else:
        plain = (n for n in fields if n > name and n not in lists)
        later = [piece for n in plain for piece in map_entries(n, fields[n])]
        later += feature_lists(fields, len(batch), lists)
    sizes = sum(map(binary.sizes_of, later), np.full(len(batch), framing.FOOTER_BYTES))
    return marked(batch.origin["cache_entry"], sizes)
