"""Which files make up a Delta table's current version, and their partition values."""

import tempfile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from shardmill import storage
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.storage.archives import inside
from shardmill.storage.lakes import DELTA_LOG
from shardmill.storage.tree import Folder, Tree

Partition = dict[str, pa.Scalar]

# With these, a Parquet file still holds what it seems to. The last two count only once in use.
_HARMLESS = {
    *("timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("columnMapping", "deletionVectors"),
}
_EXPORT = "Export the table to Parquet, and convert that."


def current_files(folder: str) -> dict[str, Partition]:
    """By their paths below `folder`."""
    if not inside.holds(folder):
        return _current_files(folder, folder)
    with tempfile.TemporaryDirectory(prefix="shardmill-") as copy:  # The library opens the log.
        log = Tree({"": storage.join(folder, DELTA_LOG)})
        for file in log.walk(Folder("")):
            if file.kind == "file":
                storage.write(
                    storage.join(copy, DELTA_LOG, file.key), [storage.read(log.locate(file.key))]
                )
        return _current_files(folder, copy)


def _current_files(folder: str, readable: str) -> dict[str, Partition]:
    try:
        import deltalake
    except ImportError:
        raise UsageError(
            f"{folder} is a Delta table, which needs an extra: pip install 'shardmill[delta]'"
        ) from None
    try:
        table = deltalake.DeltaTable(readable)
        if feature := _unreadable_feature(table):
            raise UsageError(
                f"{folder} is a Delta table with {feature}, which shardmill can't read. {_EXPORT}"
            )
        keys = table.metadata().partition_columns
        added = pa.table(table.get_add_actions(flatten=True))
    except UsageError:
        raise
    except Exception as error:  # Some of the library's errors have no class of their own.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        is_passing = isinstance(error, OSError) and storage.is_remote(readable)
        raise (SurroundingsError if is_passing else DataError)(
            f"{storage.join(folder, DELTA_LOG)}: this Delta table's log can't be read ({cause})."
        ) from None
    files: dict[str, Partition] = {}
    shared: dict[tuple[pa.Scalar, ...], Partition] = {}  # Every worker is sent these.
    for row, path in enumerate(added["path"].to_pylist() if len(added) else ()):
        values = tuple(added[f"partition.{key}"][row] for key in keys)
        files[unquote(path)] = shared.setdefault(values, dict(zip(keys, values, strict=True)))
    return files


def _unreadable_feature(table: Any) -> str | None:
    features = set(table.protocol().reader_features or ())
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        return "column mapping"
    if others := sorted(features - _HARMLESS):
        return f"the feature {others[0]}"
    if "deletionVectors" in features and any(b.num_rows for b in table.deletion_vectors()):
        return "deletion vectors"
    return None
