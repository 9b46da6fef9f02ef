"""Telling a data set that was replaced while it was read from one that is damaged."""

import contextlib
import posixpath
from collections.abc import Iterator, Mapping

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.shards.claims import open_manifest
from shardmill.shards.model import Dataset

Stamps = Mapping[str, str]  # By shard's path.


def stamps_of(dataset: Dataset) -> Stamps:
    paths, found = {shard.path for shard in dataset.shards}, dict[str, str]()
    for folder in set(map(posixpath.dirname, paths)):
        with contextlib.suppress(FileNotFoundError):
            found |= {storage.join(folder, e.name): e.stamp for e in storage.list_folder(folder)[1]}
    return {path: found.get(path, "") for path in paths}


def refuse_changed(dataset: Dataset, before: Stamps | None, seems_damaged: bool) -> None:
    """Shards that match an unchanged manifest are the same ones, whatever their stamps say."""
    if before is None:
        return
    heeds_stamps = seems_damaged or dataset.manifest is None
    if _has_new_manifest(dataset) or (heeds_stamps and stamps_of(dataset) != before):
        raise SurroundingsError(
            f"{dataset.location} has changed while it was read, so there is no report. "
            "Validate it again, when nothing is writing to it."
        ) from None


@contextlib.contextmanager
def blaming_changes(dataset: Dataset, before: Stamps | None) -> Iterator[None]:
    try:
        yield
    except Exception:
        refuse_changed(dataset, before, seems_damaged=True)
        raise


def _has_new_manifest(dataset: Dataset) -> bool:
    try:
        return any(
            open_manifest(each.folder)[0] != each.manifest
            for each in dataset.described
            if each.manifest
        )
    except (SurroundingsError, FileNotFoundError):  # It is being published.
        return True
