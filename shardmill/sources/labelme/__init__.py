"""labelme."""

from shardmill.sources.annotated import IGNORED, drawn_format

FORMAT = drawn_format("labelme", f"{__name__}.source:Labelme", ignored_class=IGNORED)
