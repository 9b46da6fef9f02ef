"""Pascal VOC."""

from shardmill.sources.annotated import box_format

FORMAT = box_format("voc", f"{__name__}.source:Voc", 5)
