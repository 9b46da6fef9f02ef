"""Whether a table's boxes are read, and what that means for its options and class ids."""

from dataclasses import replace
from typing import NamedTuple

from shardmill.config.convert import ConvertOptions
from shardmill.config.table_values import column_types
from shardmill.errors import UsageError
from shardmill.sources.labels import Numbering
from shardmill.sources.tables.objects.cells import BBOX, OBJECTS, ObjectColumns


class ObjectChoice(NamedTuple):
    objects: ObjectColumns | None
    options: ConvertOptions
    numbering: Numbering
    warning: str = ""  # Of boxes that aren't read.


def choose_objects(
    found: ObjectColumns | None, options: ConvertOptions, numbering: Numbering
) -> ObjectChoice:
    if not found:
        if options.box_format:
            raise UsageError(f"--box-format needs lists of boxes in a column {BBOX}.")
        if options.classes and not options.label_column:
            raise UsageError("--classes needs --label-column.")
        return ObjectChoice(None, options, numbering)
    labels_images = options.label_column not in (None, found.category)
    if labels_images and not options.box_format:
        fate = f"{OBJECTS} is stored as text, which doesn't follow a resized or turned image"
        if not found.is_text:
            fate = f"{BBOX} isn't stored"
            skipped = column_types({BBOX: "skip"})
            options = replace(options, column={**(options.column or {}), **skipped})
        warning = (
            f"--label-column gives each image a class, so {fate}. "
            "To store boxes, leave --label-column out."
        )
        return ObjectChoice(None, options, numbering, warning)
    if labels_images or options.by_class:
        raise UsageError(
            f"{options.by_class or '--label-column'} needs one class for each image, and here "
            f"the boxes have the classes. Leave it out, or pass --column objects:skip."
        )
    of_boxes = Numbering.open(options.classes, numbering.earlier, 1, like=options.like)
    return ObjectChoice(found, replace(options, label_column=None), of_boxes.choosing(options))
