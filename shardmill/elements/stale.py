"""Stored features that describe an image, and that resizing it would make wrong."""

from collections.abc import Mapping
from typing import Any

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.records.annotations import SIDES
from shardmill.records.schema import Schema
from shardmill.steps.layouts import PRESETS

_FIELDS = {name: field for preset in PRESETS.values() for name, field in preset.items()}


def refuse_stale_keys(others: Mapping[str, Any], read: Schema, options: ConvertOptions) -> None:
    """`others` are the keys from ReadShards that the image steps leave as they are."""
    if options.resize is None:
        return
    stale = []
    for name, value in others.items():
        feature = read.features.get(name)
        field = (feature and feature.field) or _FIELDS.get(name, name)
        if _goes_stale(name, field, value, options.fit):
            stale.append(name)
    if stale:
        raise UsageError(
            f"ResizeImages would make {', '.join(map(repr, sorted(stale)))} wrong. Start from "
            "ReadSource, or drop these keys and give any boxes and masks as arrays in `boxes`, "
            "`mask` and `instance_masks`."
        )


def _goes_stale(name: str, field: str, value: Any, fit: str) -> bool:
    """A table's own column may have a field's name, so the value must look the part too."""
    if field in SIDES:
        return fit in ("crop", "pad") and isinstance(value, list)
    if field in ("mask", "instance_masks"):
        return isinstance(value[0] if isinstance(value, list) and value else value, bytes)
    return field in ("height", "width", "pixels", "area", "sha256") and name != field
