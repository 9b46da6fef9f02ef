"""What labelme and CVAT share: their shapes give boxes, instance masks or a class mask."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.masks.colors import IGNORED_ID
from shardmill.imaging.masks.drawings import drawing_of
from shardmill.records.annotations import AnnotatedImage, Columns, mask_column
from shardmill.records.plan import Plan
from shardmill.records.schema import Labels
from shardmill.sources.annotated import IGNORED
from shardmill.sources.annotated.paired import BoxSource
from shardmill.sources.annotated.shapes import Shape, layers, objects
from shardmill.sources.base import Survey, Unit
from shardmill.sources.labels import BACKGROUND, class_name, is_background
from shardmill.storage.tree import Tree

_NO_OBJECT = (IGNORED, "_background_")


def check_call(tree: Tree, options: ConvertOptions) -> None:
    if not storage.is_folder(tree.roots[""]):
        raise UsageError(
            f"{tree.roots['']}: for {options.format}, SOURCE is the folder that holds both the "
            "images and their annotations."
        )
    if options.instance_masks and options.layout == "deeplab":
        raise UsageError("--layout deeplab holds class masks, so leave --instance-masks out.")


@dataclass
class DrawnSource(BoxSource):
    names: Sequence[str]  # The classes that the tool lists, in its order.

    def with_shapes(self, image: AnnotatedImage, shapes: Sequence[Shape]) -> AnnotatedImage:
        shapes = [shape._replace(label=self._class_of(shape.label)) for shape in shapes]
        if self.own_layout == "deeplab":
            return replace(image, boxes=tuple(layers(shapes)))
        kept = [shape for shape in shapes if shape.label not in _NO_OBJECT]
        others = (f"shapes labelled {s.label}" for s in shapes if s.label in _NO_OBJECT)
        boxes = tuple(objects(kept, self.options.instance_masks))
        return replace(image, boxes=boxes, unstored=(*image.unstored, *others))

    def declared_labels(self) -> Labels | None:
        zero = BACKGROUND if self.own_layout == "deeplab" else None
        names = dict.fromkeys(map(self._class_of, self.names))
        return (zero, *(name for name in names if name not in (zero, *_NO_OBJECT)))

    def survey(self, unit: Unit) -> Survey:
        survey = super().survey(unit)
        classes = {key: count for key, count in survey.classes.items() if key[1] != IGNORED}
        return replace(survey, classes=Counter(classes))

    def plan(self, survey: Survey) -> Plan:
        plan = super().plan(survey)
        if self.own_layout == "deeplab" and any(plan.schema.labels[IGNORED_ID:][:1]):
            raise UsageError(
                f"{plan.schema.labels[IGNORED_ID]!r} would get the id {IGNORED_ID}, which marks "
                "pixels to ignore. Pass --classes with a table of ids and names that skips it."
            )
        return plan

    def columns(self, images: Sequence[AnnotatedImage], plan: Plan) -> Columns:
        if self.own_layout != "deeplab":
            return super().columns(images, plan)
        ids = plan.details[0] | {IGNORED: IGNORED_ID}

        def drawing(image: AnnotatedImage) -> bytes:
            outlines = ((ids[box.class_name], box.outline or b"") for box in image.boxes)
            return drawing_of(outlines, image.stated_size if image.boxes else None)

        masks = [(os.fsencode(image.annotation), None, drawing(image)) for image in images]
        return mask_column(masks, "uint16" if len(plan.schema.labels) > 256 else "uint8")

    def _class_of(self, label: str) -> str:
        is_zero = self.own_layout == "deeplab" and is_background(label)
        return BACKGROUND if is_zero else class_name(label.strip())
