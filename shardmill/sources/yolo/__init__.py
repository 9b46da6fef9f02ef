"""YOLO."""

from shardmill.sources.annotated import box_format

# Its numbers count the lines of a class list, so no line may be passed over as the background.
FORMAT = box_format("yolo", f"{__name__}.source:Yolo", 6, has_background=False)
