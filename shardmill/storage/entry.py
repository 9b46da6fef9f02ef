"""What a listing says about one file."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["file", "broken_link", "special"]

_LITTER = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}
    | {"system volume information"}
)


@dataclass(slots=True, unsafe_hash=True)  # Never changed, but a frozen one is slow to make.
class Entry:
    name: str
    size: int
    kind: Kind
    stamp: str = ""  # Changes whenever the content may have.


def is_hidden(key: str) -> bool:
    """Or left by an operating system: itself, or a folder above it."""
    return "/." in f"/{key}" or not _LITTER.isdisjoint(key.lower().split("/"))
