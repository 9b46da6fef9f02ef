"""Folders that keep a table's earlier versions too, which only its log tells apart."""

from collections.abc import Container

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.messages import as_text

DELTA_LOG = "_delta_log"


def is_delta(folder: str, names: Container[str] | None = None) -> bool:
    """Raises for a Hudi or an Iceberg table. The folder's `names`, if known, save requests."""

    def has(name: str) -> bool:
        return (names is None or name in names) and storage.is_folder(storage.join(folder, name))

    if has(DELTA_LOG):
        return True
    if has(".hoodie"):
        raise _refusal(folder, "a Hudi")
    if has("metadata") and _is_iceberg(storage.join(folder, "metadata")):
        raise _refusal(folder, "an Iceberg")
    return False


def _is_iceberg(metadata: str) -> bool:
    _, files = storage.list_folder(metadata)
    return any(file.name.endswith((".metadata.json", ".metadata.json.gz")) for file in files)


def _refusal(folder: str, kind: str) -> UsageError:
    return UsageError(
        f"{as_text(folder)} is {kind} table, which shardmill can't read: its files may hold old "
        "and deleted rows. Export the table to Parquet, and convert that."
    )
