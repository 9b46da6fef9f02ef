"""CVAT's XML for images."""

from shardmill.sources.annotated import drawn_format

FORMAT = drawn_format("cvat", f"{__name__}.source:Cvat", "image_root")
