"""Deciding whether an image brought a helper process down, or the surroundings did."""

import io
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from shardmill.errors import SurroundingsError
from shardmill.workers import helpers

T = TypeVar("T")

BASE_SECONDS = 120.0
SECONDS_PER_MB = 10.0
_TRIES = 2


class BadInput(Exception):
    """The image is at fault. The message leaves its name to the caller."""

    def __init__(self, reason: Literal["decoder_crashed", "decoder_stalled"], message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message


def seconds_for(size: int) -> float:
    return BASE_SECONDS + SECONDS_PER_MB * size / 1e6


def try_alone(
    name: str, content: bytes, function: Callable[..., T], arguments: Callable[[bytes], Any]
) -> T:
    """Give `function(*arguments(content))` from a new process, unless it ends two of them.

    The content is already read, so no disk or store can be what the decoder waits for.
    """
    seconds = seconds_for(len(content))
    crashes = []
    for _ in range(_TRIES):
        try:
            return helpers.call_fresh(seconds, function, *arguments(content))
        except helpers.HelperCrashed as crash:
            crashes.append(crash)
        _check_good_images_pass(function, arguments)
    for failure in crashes:
        if failure.ending == "disturbed":
            raise SurroundingsError(f"{name}: {failure}")
    last = crashes[-1]
    advice = "export it again, or remove it"
    if last.ending == "stalled":
        raise BadInput("decoder_stalled", f"it stalled the decoder twice ({last.cause}); {advice}")
    if last.cause.startswith("Killed"):
        advice = "it may need more memory than was free, so shrink it or use fewer --workers"
    raise BadInput("decoder_crashed", f"it crashed the decoder twice ({last.cause}); {advice}")


def _check_good_images_pass(
    function: Callable[..., Any], arguments: Callable[[bytes], Any]
) -> None:
    from PIL import Image

    for format in ("JPEG", "PNG"):
        Image.new("RGB", (16, 16), "teal").save(good := io.BytesIO(), format)
        try:
            helpers.call_fresh(BASE_SECONDS, function, *arguments(good.getvalue()))
        except helpers.HelperCrashed as crash:
            raise SurroundingsError(
                f"Helper processes keep failing, even on a small, sound image ({crash.cause}). "
                "Check the machine's memory and limits, and the installation."
            ) from None
