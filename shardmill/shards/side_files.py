"""Checking the indexes, class lists and other files that a manifest lists beside its shards."""

from shardmill import storage
from shardmill.shards.content import sha256_of
from shardmill.shards.model import Dataset, Fault


def side_file_faults(dataset: Dataset) -> list[Fault]:
    """A missing one is no fault: readers do without it, while a wrong one misleads them."""
    if not (dataset.manifest and dataset.manifest.side_files):
        return []
    folder, listed = dataset.described[0].folder, dataset.manifest.side_files

    def has_changed(name: str) -> bool:
        path = storage.join(folder, name)
        is_file = storage.exists(path) and not storage.is_folder(path)
        return is_file and sha256_of(path) != listed[name]

    answers = storage.overlapped(folder, has_changed, listed)
    return [
        Fault("manifest_mismatch", name, "its SHA-256 isn't the manifest's")
        for name, is_changed in zip(listed, answers, strict=True)
        if is_changed
    ]
