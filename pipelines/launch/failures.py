"""Finding the cause in the stack traces that a failed remote job sends back as text."""

import re
from collections.abc import Iterator

from shardmill.errors import DataError, ShardmillError, SurroundingsError, UsageError

_STEP = r" \[while running '"
_CAUSE = re.compile(r"^(?:Caused by: )?((?:\w+\.)*\w*(?:Error|Exception): .+)", re.MULTILINE)
_LONGEST_CAUSE = 600
_BY_EXIT_CODE = {kind.exit_code: kind for kind in (DataError, UsageError, SurroundingsError)}


def explain(error: Exception, what_failed: str, advice: str = "") -> ShardmillError:
    """A worker's own error keeps its message and exit code. Any other is the surroundings'."""
    details = getattr(error, "details", None)  # A gRPC error's text is mostly for debugging.
    text = str(details() if callable(details) else error)
    for kind in _kinds(ShardmillError):
        name = re.escape(f"{kind.__module__}.{kind.__qualname__}")
        if found := re.search(rf"{name}: (.*?)(?:{_STEP}|\n\n|\n\tat |\Z)", text, re.DOTALL):
            return _BY_EXIT_CODE[kind.exit_code](found[1].strip())
    causes = _CAUSE.findall(text) or [" ".join(text.split()) or type(error).__name__]
    cause = causes[-1][:_LONGEST_CAUSE].rstrip(". ")
    return SurroundingsError(f"{what_failed}: {cause}. {advice}".strip())


def _kinds(base: type[ShardmillError]) -> Iterator[type[ShardmillError]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)
