"""Where a run writes, and whether it may."""

import contextlib
import contextvars
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from shardmill import storage
from shardmill.config.convert import SPLIT_OPTIONS, ConvertOptions, registry
from shardmill.errors import ShardmillError, UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.messages import listed
from shardmill.output import journal, lock, staging
from shardmill.output.contents import unlisted_shards
from shardmill.output.lease import Lease
from shardmill.output.like import Like, joined_labels
from shardmill.records.schema import Labels
from shardmill.shards import names
from shardmill.shards.containers import container
from shardmill.shards.manifest import Manifest, read_manifest
from shardmill.steps.splits import Strata

_FILE_LIKE = re.compile(r"\.(tfrecords?|tfrec|records?)(\.gz)?$|\.gz$", re.IGNORECASE)
# Beside those that a source format knows by name.
_OTHER_FORMATS = IMAGE_EXTENSIONS | {
    *(".7z", ".array_record", ".arrow", ".avro", ".beton", ".bz2", ".db", ".feather", ".h5"),
    *(".hdf5", ".html", ".lance", ".lmdb", ".mat", ".orc", ".pb", ".pickle", ".pkl", ".pt"),
    *(".safetensors", ".sqlite", ".tar", ".tgz", ".txt", ".xls", ".xml", ".xz", ".yaml", ".zarr"),
    *(".zip", ".zst"),
}
_LEFT_BY_THE_SYSTEM = ("lost+found", "Thumbs.db", "desktop.ini")

_opened = contextvars.ContextVar[list["Destination"] | None]("opened", default=None)


@dataclass(frozen=True)
class Destination(staging.StagingArea):
    options: ConvertOptions
    replaces: Manifest | None  # The data set that is there now.
    lease: Lease | None = field(default=None, kw_only=True)  # The launcher's, on a store.
    added: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # --add's paths, by name.
    like: Like | None = field(default=None, kw_only=True)
    scratch: str | None = field(default=None, kw_only=True)  # For a dry run, which stages nothing.

    @property
    def continues(self) -> Manifest | None:
        """The data set whose class ids and splits this run keeps."""
        return None if self.options.overwrite else self.replaces

    @property
    def own_labels(self) -> Labels:
        return self.continues.schema.labels if self.continues else ()

    @property
    def kept_labels(self) -> Labels:
        """The folder's own ids, and then those of --like."""
        return joined_labels(self.own_labels, self.like.expected.labels if self.like else ())

    @property
    def kept_strata(self) -> Strata | None:
        """What --stratify has decided, with the folder's own decisions over those of --like."""
        earlier = [m for m in (self.like and self.like.manifest, self.continues) if m]
        cuts = {name: cuts for manifest in earlier for name, cuts in manifest.cut_points.items()}
        return Strata(cuts, earlier[-1].moved_groups) if earlier else None

    @property
    def earlier_labels(self) -> Labels:
        """The ids that the source is to keep. Those of --map's results are given later."""
        return () if self.options.map else self.kept_labels


def open_destination(folder: str, options: ConvertOptions) -> Destination:
    """Check that the folder may be written, after finishing any publishing left half done."""
    container(options.container)  # A missing extra is refused before any work.
    _check_is_ours(folder)
    if not options.dry_run:
        try:
            journal.finish(folder)
        except journal.FilesLost:
            if not options.overwrite:
                raise
            journal.abandon(folder)
        _check_is_ours(folder)  # A damaged journal may have left shards with no manifest.
    destination = Destination(folder, options, read_manifest(folder))
    if options.container == "parquet":
        _check_data_folder(folder)
    if destination.replaces:
        _check_no_stray_shards(folder, destination.replaces, options.container)
    if destination.continues:
        _check_same_splits(destination, destination.continues)
    if not options.dry_run:
        staging.make_room(destination)
    if (opened := _opened.get()) is not None:
        opened.append(destination)
    return destination


@contextlib.contextmanager
def holding(folder: str) -> Iterator[Lease | None]:
    """Be the only run that writes to the folder, and tidy up after one that fails."""
    with _locking(folder) as lease:
        opened: list[Destination] = []
        token = _opened.set(opened)
        try:
            yield lease
        except BaseException as error:  # Otherwise publishing has tidied up.
            with contextlib.suppress(OSError, ShardmillError):  # The first failure says more.
                for destination in opened:
                    if isinstance(error, UsageError):
                        staging.discard(destination)
                    else:
                        staging.tidy(destination, published=False)
            raise
        finally:
            _opened.reset(token)


@contextlib.contextmanager
def _locking(folder: str) -> Iterator[Lease | None]:
    _check_is_ours(folder)
    was_there = storage.is_remote(folder) or storage.exists(folder)
    try:
        with lock.held(folder) as lease:
            yield lease
    finally:
        storage.delete_if_empty(storage.join(folder, names.PRIVATE))
        if not was_there:
            storage.delete_if_empty(folder)


def _check_is_ours(folder: str) -> None:
    if _FILE_LIKE.search(folder):
        raise UsageError(
            f"{folder}: OUTPUT is a folder, not a file. "
            "Name a folder, and pass --shards 1 to get one file for each split."
        )
    if _is_named_like_another_format(folder) and not storage.is_folder(folder):
        stem, kind = posixpath.splitext(folder)[0], names.container_of(folder)
        advice = "" if kind == "tfrecord" else f", and pass --container {kind}"
        raise UsageError(
            f"{folder} is named like a file of another format, but convert writes only a folder "
            f"of shards. Name a folder, such as {stem}{advice}."
        )
    if not storage.exists(folder):
        return
    if not storage.is_folder(folder):
        raise UsageError(f"{folder} is a file. OUTPUT must be a folder.")
    if storage.exists(storage.join(folder, names.JOURNAL)) or read_manifest(folder):
        return
    folders, files = storage.list_folder(folder)
    others = [
        name
        for name in [*folders, *(file.name for file in files)]
        if not name.startswith(".") and name not in _LEFT_BY_THE_SYSTEM
    ]
    if others and storage.exists(storage.join(folder, names.STATE)):
        raise UsageError(
            f"{storage.join(folder, names.MANIFEST)} is missing or damaged, and with it the class "
            "ids and the list of shards. Restore it, or convert into an empty folder."
        )
    if others:
        raise UsageError(
            f"{folder} holds other files ({listed(others, 3)}) and no shardmill data set. "
            "Choose a new or empty folder."
        )


def _is_named_like_another_format(folder: str) -> bool:
    name = posixpath.basename(folder).lower()
    extension = posixpath.splitext(name)[1]
    is_known = any(format.is_named(name) for format in registry().formats.values())
    return bool(extension) and (is_known or extension in _OTHER_FORMATS)


def _check_data_folder(folder: str) -> None:
    """Or the swap would fail with the old shards gone, or write into somebody else's folder."""
    path = storage.join(folder, names.DATA)
    if os.path.islink(path) or storage.is_file(path):
        raise UsageError(
            f"{path} is a file or a link, and Parquet shards go in a folder of that name. "
            "Move it away first."
        )


def _check_no_stray_shards(folder: str, manifest: Manifest, kind: str) -> None:
    if strays := unlisted_shards(folder, manifest, kind):
        raise UsageError(
            f"{folder} holds shards that its manifest doesn't list ({listed(strays, 3)}), and "
            "they would mix with the new ones. Move them away first."
        )


def _check_same_splits(destination: Destination, previous: Manifest) -> None:
    now = destination.options.recorded()
    for name in (*SPLIT_OPTIONS, "sequence_by") if destination.options.splits else SPLIT_OPTIONS:
        if now.get(name) != previous.options.get(name):
            raise UsageError(
                f"{destination.folder} was made with {name}={previous.options.get(name)!r}, and "
                f"{name}={now.get(name)!r} would move records between splits. "
                "Give the same value, or pass --overwrite to start afresh."
            )
