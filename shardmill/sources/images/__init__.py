"""Folders of images."""

from shardmill.config.convert import options_in
from shardmill.config.formats import Format

FORMAT = Format(
    "images",
    f"{__name__}.source:ImageFolder",
    rank=1,
    has_strays=True,
    takes=(*options_in("images"), "label_from"),
    layouts=("default", "imagenet"),
)
