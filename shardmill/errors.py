"""The failures that a user can act on. Each kind has its own exit code."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Iterator

Problems = dict[int, tuple[str, str]]  # By row: a reason and a message.


class ShardmillError(Exception):
    """An expected failure: the message names the place, the cause and what to do."""

    exit_code = 3


class DataError(ShardmillError):
    """The data failed: no records, too many rejects, or a rerun's guard."""

    exit_code = 1


class UsageError(ShardmillError, ValueError):
    """The call is wrong or ambiguous."""

    exit_code = 2


class SurroundingsError(ShardmillError):
    """The disk, the network or a worker failed, so a retry may help."""

    exit_code = 3


def from_os_error(error: OSError) -> SurroundingsError:
    place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
    return SurroundingsError(f"{place}{error.strerror or error}")


@contextlib.contextmanager
def blaming_surroundings() -> Iterator[None]:
    """Give the system's own failures the type, and the exit code, that invite a retry."""
    try:
        yield
    except OSError as error:
        raise from_os_error(error) from error
    except MemoryError as error:
        raise SurroundingsError("Out of memory. Try fewer --workers.") from error


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no known word is close."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.55)
    return f" Did you mean {close[0]}?" if close else ""
