"""What the formats that annotate images share."""

from typing import Any

from shardmill.config.convert import options_in
from shardmill.config.formats import Format


def box_format(name: str, source: str, rank: int, *takes: str, **rest: Any) -> Format:
    """Id 0 is kept for the background."""
    takes += options_in("images")
    layouts = ("object-detection",)
    return Format(
        name, source, rank, takes=takes, layouts=layouts, first_id=1, is_annotated=True, **rest
    )
