"""Where the lines of a list of images lead. Most were written for another working directory."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from shardmill import storage
from shardmill.sources.accents import spellings
from shardmill.sources.annotated.splits import list_lines, tails
from shardmill.sources.yolo.yolo_config import below

_FOLDERS_ABOVE, _LINES_TO_TRY = 3, 5


def places_of(line: str, list_path: str, bases: Sequence[str]) -> Iterator[str]:
    """The likeliest first. `bases` are the folders that the data set may start from."""
    for spelling in spellings(line):
        yield from _places_as_spelled(spelling, posixpath.dirname(list_path), bases)


def _places_as_spelled(line: str, folder: str, bases: Sequence[str]) -> Iterator[str]:
    if not line.startswith("/"):
        yield below(folder, line)
    for base in bases:
        yield from (storage.join(base, tail) for tail in tails(line))
    for steps in range(1, _FOLDERS_ABOVE + 1):
        yield below(folder, "../" * steps + line.lstrip("/"))
    yield below(folder, line)


def image_folders(list_path: str, base: str) -> Iterator[str]:
    """Those that hold the listed images."""
    samples = defaultdict[str, list[str]](list)
    for line in list_lines(list_path):
        if len(sample := samples[posixpath.dirname(line)]) < _LINES_TO_TRY:
            sample.append(line)

    def first_found(lines: Sequence[str]) -> str:
        places = itertools.chain.from_iterable(places_of(line, list_path, [base]) for line in lines)
        return next(filter(storage.is_file, places), "")

    found = storage.overlapped(list_path, first_found, samples.values())
    return map(posixpath.dirname, filter(None, found))
