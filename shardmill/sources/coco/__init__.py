"""COCO."""

from shardmill.sources.annotated import box_format

FORMAT = box_format("coco", f"{__name__}.source:Coco", 4, "image_root", "instance_masks")
