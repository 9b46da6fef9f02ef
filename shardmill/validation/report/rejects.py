"""The first of the files and rows that `convert` rejected, from the list beside the shards."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from shardmill import storage, typed_json
from shardmill.shards import names
from shardmill.shards.model import Dataset

MOST_REJECTS = 200
_MOST_BYTES = 2**20


@dataclass(frozen=True)
class Rejected:
    source: str
    reason: str
    message: str
    line: int | None = None
    record: int | None = None


def first_rejects(dataset: Dataset) -> list[Rejected]:
    folders = (d.folder for d in dataset.described if d.manifest and d.manifest.rejected)
    return list(islice((entry for folder in folders for entry in _listed(folder)), MOST_REJECTS))


def _listed(folder: str) -> Iterator[Rejected]:
    """Shards are often copied without the list. The page then has the manifest's count alone."""
    with contextlib.suppress(FileNotFoundError, PermissionError, typed_json.Malformed):
        head = storage.read(storage.join(folder, names.REJECTS), 0, _MOST_BYTES)
        for line in head.split(b"\n")[:-1]:
            yield typed_json.parse(line, Rejected)
