"""Images with class masks."""

from shardmill.config.convert import options_in
from shardmill.config.formats import Format

FORMAT = Format(
    "masks",
    f"{__name__}.source:MaskedImages",
    rank=8,
    is_choice=False,
    takes=(*options_in("images"), "masks"),
    noun="images with masks",
    layouts=("deeplab",),
    is_annotated=True,
)
