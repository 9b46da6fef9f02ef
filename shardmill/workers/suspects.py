"""Finding the image that brings a helper process down, unless the surroundings are what does."""

import contextlib
import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from shardmill.errors import SurroundingsError
from shardmill.workers import helpers

T = TypeVar("T")
Problem = tuple[str, str]  # A reason, and a message that leaves the file's name to the caller.

BASE_SECONDS = 120.0
SECONDS_PER_MB = 10.0
SECONDS_TO_READ = 600.0  # With no sign of life. A store's own retries give up sooner.
_TRIES = 2
_ANSWER_BYTES = 16 * 2**20  # More than a helper's answer, so the search passes what ended it.


def seconds_for(size: int) -> float:
    return BASE_SECONDS + SECONDS_PER_MB * size / 1e6


def call_on_files(
    function: Callable[..., list[T]],
    files: Sequence[str | bytes],
    arguments: Callable[[slice], tuple[Any, ...]] = lambda rows: (),
    *,
    read: Callable[[str], bytes] | None = None,
    unnamed: str = "An image in a table",
) -> list[T | Problem]:
    """`function(files[rows], *arguments(rows))` in a helper: answers for the first file or more.

    A file is its content, or a path for `read`, or with no `read`, a path that `function` streams.
    One that brings the helper down gets a Problem.
    """
    with contextlib.suppress(helpers.HelperCrashed):
        return list(helpers.call(function, files, *arguments(slice(None))))
    answers: list[T | Problem] = []
    size = 0
    for row, file in enumerate(files):
        others = arguments(slice(row, row + 1))
        with contextlib.suppress(helpers.HelperCrashed):
            answers += helpers.call(function, [file], *others) if len(files) > 1 else []
        if len(answers) == row:
            content = _read(read, file) if read and isinstance(file, str) else file
            name = file if isinstance(file, str) else unnamed
            answers.append(_try_alone(name, content, function, others))
        size += len(pickle.dumps(answers[-1]))
        if size >= _ANSWER_BYTES:
            break
    return answers


def _read(read: Any, path: str) -> bytes:
    """In a helper, which can be ended if the read hangs."""
    try:
        return bytes(helpers.call_fresh(SECONDS_TO_READ, read, path))
    except helpers.HelperCrashed as crash:
        raise SurroundingsError(f"{path}: it could not be read. {crash}") from None


def _try_alone(
    name: str, content: str | bytes, function: Callable[..., list[T]], arguments: tuple[Any, ...]
) -> T | Problem:
    """In a new process. If it is already read, no disk or store is what the decoder waits for."""
    seconds = seconds_for(len(content)) if isinstance(content, bytes) else BASE_SECONDS
    crashes = []
    for _ in range(_TRIES):
        try:
            return helpers.call_fresh(seconds, function, [content], *arguments)[0]
        except helpers.HelperCrashed as crash:
            crashes.append(crash)
        _check_good_images_pass(function, arguments)
    for failure in crashes:
        if failure.ending == "disturbed":
            raise SurroundingsError(f"{name}: {failure}")
    last = crashes[-1]
    advice = "export it again, or remove it"
    if last.ending == "stalled":
        return "decoder_stalled", f"it stalled the decoder twice ({last.cause}); {advice}"
    if last.cause.startswith("Killed"):
        advice = "it may need more memory than was free, so shrink it or use fewer --workers"
    return "decoder_crashed", f"it crashed the decoder twice ({last.cause}); {advice}"


def _check_good_images_pass(function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    from PIL import Image

    for format in ("JPEG", "PNG"):
        Image.new("RGB", (16, 16), "teal").save(good := io.BytesIO(), format)
        try:
            helpers.call_fresh(BASE_SECONDS, function, [good.getvalue()], *arguments)
        except helpers.HelperCrashed as crash:
            raise SurroundingsError(
                f"Helper processes keep failing, even on a small, sound image ({crash.cause}). "
                "Check the machine's memory and limits, and the installation."
            ) from None
