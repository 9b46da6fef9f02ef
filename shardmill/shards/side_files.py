"""Checking the indexes, class lists and other files that a manifest lists beside its shards."""

from shardmill import storage
from shardmill.shards import names
from shardmill.shards.model import Dataset, Description, Fault


def side_file_faults(dataset: Dataset) -> list[Fault]:
    """A missing one is no fault: readers do without it, while a wrong one misleads them."""
    if not dataset.manifest:
        return []
    return [fault for each in dataset.described for fault in _faults_in(each)]


def _faults_in(described: Description) -> list[Fault]:
    folder = described.folder
    listed = (described.manifest and described.manifest.side_files) or {}

    def has_changed(name: str) -> bool:
        if name == names.CARD:  # It is there to be added to.
            return False
        path = storage.join(folder, name)
        is_file = storage.exists(path) and not storage.is_folder(path)
        return is_file and storage.sha256_of(path) != listed[name]

    answers = storage.overlapped(folder, has_changed, listed)
    return [
        Fault("manifest_mismatch", described.prefix + name, "its SHA-256 isn't the manifest's")
        for name, is_changed in zip(listed, answers, strict=True)
        if is_changed
    ]
