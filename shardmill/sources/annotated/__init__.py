"""What the formats that annotate images share."""

from dataclasses import replace
from typing import Any

from shardmill.config.convert import options_in
from shardmill.config.formats import Format

IGNORED = "__ignore__"  # labelme's label for pixels that are in no class.


def box_format(name: str, source: str, rank: int, *takes: str, **rest: Any) -> Format:
    """Id 0 is kept for the background."""
    takes += options_in("images")
    layouts = ("object-detection",)
    return Format(
        name, source, rank, takes=takes, layouts=layouts, first_id=1, is_annotated=True, **rest
    )


def drawn_format(name: str, source: str, *takes: str, **rest: Any) -> Format:
    """A labelling tool's own files, which are often kept beside what they were converted to."""
    format = box_format(name, source, 7, "instance_masks", *takes, gives_way=True, **rest)
    return replace(format, layouts=(*format.layouts, "deeplab"))
