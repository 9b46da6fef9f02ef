"""Telling a damaged file from a failing disk, when another library reads it."""

import contextlib
from collections.abc import Iterator

from shardmill.errors import DataError, ShardmillError


class Damage(Exception):
    """In the library's words, on one line."""


class DamagedFile(DataError):
    """Storage itself can tell, by a checksum. It is a fault of that one file."""

    strerror = "its bytes in the archive are damaged (bad CRC); download or pack it again"

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.strerror}."


@contextlib.contextmanager
def as_damage() -> Iterator[None]:
    """Libraries raise all manner of errors on damaged input. Only a failing disk has an errno."""
    try:
        yield
    except (ShardmillError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise Damage(cause or type(error).__name__) from None
