"""Folders of the files that a codec takes."""

from shardmill.config.convert import options_in
from shardmill.config.formats import Format

FORMATS = (
    Format(
        "audio",
        f"{__name__}.source:AudioFolder",
        rank=50,
        has_strays=True,
        takes=(*options_in("audio"), "label_from"),
    ),
    Format(
        "video",
        f"{__name__}.source:VideoFolder",
        rank=51,
        has_strays=True,
        takes=(*options_in("images", "video"), "label_from"),
    ),
)
