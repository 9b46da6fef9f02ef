"""The shards in one folder or file, or among the files that a glob matches."""

import functools
import itertools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace

from shardmill import storage
from shardmill.config.values import split_order
from shardmill.errors import UsageError
from shardmill.media import CODECS, media_in
from shardmill.messages import as_text, listed
from shardmill.records.partitions import keys_in
from shardmill.shards import names, naming
from shardmill.shards.claims import open_manifest
from shardmill.shards.containers.tfrecord.content import HEAD_BYTES, compression_of, inflate_head
from shardmill.shards.containers.tfrecord.headers import find_headers, length_in
from shardmill.shards.described import describe_folders, from_manifest
from shardmill.shards.manifest import Manifest, read_manifest
from shardmill.shards.model import Dataset, Description, Fault, ShardFile
from shardmill.storage.lakes import is_delta
from shardmill.storage.tree import File, Folder, Tree

_SEARCHED_BYTES = 2**20
_OUR_NAME = rf"(?:{names.DATA}/)?(\w+)-\d+-of-\d+\."


def as_argument(location: str) -> str:
    """For a command that can be copied."""
    return shlex.quote(f"./{location}" if location.startswith("-") else location)


def find_in(tree: Tree, location: str, container: str | None = None) -> Dataset:
    """`tree` has one root. What it leaves out is neither read nor missed.

    `container` chooses among shards that no manifest lists.
    """
    root = tree.roots[""]
    if not storage.is_folder(root):
        return _lone_file(root, location)
    if tree.pattern and storage.exists(storage.join(root, names.JOURNAL)):
        read_manifest(root)  # It refuses a swap that is half done, which no glob could tell.
    manifest, faults = (None, []) if tree.pattern else open_manifest(root)
    if manifest:
        shards, more = _listed(tree, manifest)
        described: tuple[Description, ...] = (
            from_manifest(root, manifest, [shard.name for shard in shards]),
        )
    else:
        shards, more = _unlisted(tree, bool(faults), container)
        described = describe_folders(shards)
        shards = _with_schemas(shards, described)
        stated = {path: split for each in described for path, split in each.splits.items()}
        # A glob that picks one split's shards needs no name for it.
        if not tree.pattern or len(set(stated.values())) > 1:
            shards = [replace(s, split=stated.get(s.path, s.split)) for s in shards]
    if not shards and not manifest:
        kind = f"{names.TITLES[container]} file" if container else "shard"
        how = f"no {kind} matches this pattern" if tree.pattern else f"it has no {kind}"
        raise UsageError(f"{location}: {how}. Name a folder of shards, a shard, or a glob.")
    faults += [replace(fault, shard=as_text(fault.shard)) for fault in more]
    shards.sort(key=lambda shard: (split_order(shard.split), in_number_order(shard.name)))
    tables = [shard for shard in shards if shard.container == "parquet" and not shard.schema]
    _refuse_lakes(root, tables)
    warnings = _partition_warnings(location, tables)
    return Dataset(location, tuple(shards), manifest, tuple(faults), described, warnings=warnings)


def _refuse_lakes(root: str, tables: list[ShardFile]) -> None:
    folders = set()
    for folder in {posixpath.dirname(shard.path) for shard in tables}:
        while len(folder) >= len(root.rstrip("/")) and folder not in folders:
            folders.add(folder)
            folder = posixpath.dirname(folder)
    tops = sorted({re.sub(r"(/[^/=]+=[^/]*)+$", "", folder) for folder in folders})
    for top in itertools.compress(tops, storage.overlapped(root, is_delta, tops)):
        raise UsageError(
            as_text(
                f"{top} is a Delta table, whose files may hold deleted rows, so they can't be read "
                f"as shards. Convert it first: shardmill convert {as_argument(top)} NEW"
            )
        )


def _partition_warnings(location: str, tables: list[ShardFile]) -> tuple[str, ...]:
    lost = {
        key
        for shard in tables
        for key in keys_in(shard.name)
        if not (shard.stated and key in shard.stated.features)
    }
    warning = (
        f"{location}: the columns that its key=value folders give are left out: "
        f"{listed(sorted(lost))}. To keep them, convert it first."
    )
    return (warning,) if lost else ()


def starts_with_record(path: str) -> bool:
    head = storage.read(path, 0, HEAD_BYTES)
    return length_in(inflate_head(head, compression_of(head))) is not None


def _lone_file(path: str, location: str) -> Dataset:
    folder, _, name = path.rpartition("/")
    entry = storage.describe(folder, name)
    is_other = names.container_of(name) == "tfrecord" and naming.has_other_extension(name)
    if entry.kind != "file" or (is_other and not starts_with_record(path)):
        raise UsageError(
            f"{location} isn't a TFRecord, ArrayRecord, .tar or Parquet file. Name a shard, or a "
            "folder of them."
        )
    split = naming.splits_of([name], posixpath.basename(folder))[name]
    shards = [ShardFile(path, as_text(name), split, entry.size)]
    described = describe_folders(shards)
    return Dataset(location, tuple(_with_schemas(shards, described)), None, (), described)


def _with_schemas(shards: list[ShardFile], described: tuple[Description, ...]) -> list[ShardFile]:
    schemas = {path: each.schema for each in described if each.manifest for path in each.splits}
    stated = {path: each.schema for each in described for path in each.splits}
    return [replace(s, schema=schemas.get(s.path), stated=stated.get(s.path)) for s in shards]


def _listed(tree: Tree, manifest: Manifest) -> tuple[list[ShardFile], list[Fault]]:
    """A stray is reported and not read, since `load` wouldn't read it either."""
    files = {file.key: file for file in tree.walk(Folder("", recursive=False))}
    if manifest.container == "parquet" and storage.is_folder(tree.locate(names.DATA)):
        files = {file.key: file for file in tree.walk(Folder(names.DATA, recursive=False))}
    entries = {s.file: (name, s) for name, split in manifest.splits.items() for s in split.shards}
    shards, faults, paths = [], [], _path_feature(manifest)
    for name, (split, shard) in entries.items():
        if not tree.wants(name):
            continue
        if name in files and files[name].kind == "file":
            path, size = tree.locate(name), files[name].size
            shards.append(ShardFile(path, name, split, size, shard, None, paths, manifest.schema))
        else:
            cause = f"the manifest lists it, with {shard.records:,} records"
            faults.append(Fault("missing_shard", name, cause))
    others = (file for file in files.values() if file.key not in entries)
    strays = shards_among(tree, others, [manifest.container])
    faults += [Fault("manifest_mismatch", f.key, "the manifest doesn't list it") for f in strays]
    # A shard can also be lost together with its entry.
    gaps = (fault for fault in naming.series_faults(entries) if fault.code == "missing_shard")
    return shards, faults + [f for f in gaps if f.shard not in files and tree.wants(f.shard)]


def _path_feature(manifest: Manifest) -> str | None:
    """Only where each record was an image file. Several rows of a table may name one image."""
    image = manifest.schema.features.get(media_in(manifest.schema) or "")
    is_of_files = image and image.encoding in ("image", "raw", *CODECS)
    has_rows = manifest.options.keys() & {"image_column", "audio_column"}
    return manifest.schema.name_of("path") if is_of_files and not has_rows else None


def _unlisted(
    tree: Tree, is_ours: bool, container: str | None
) -> tuple[list[ShardFile], list[Fault]]:
    everything = list(tree.walk(Folder("")))
    found = shards_among(tree, everything, [container] if container else names.EXTENSIONS)
    found += _ours_among(tree, set(everything).difference(found))
    files = {file.key: file for file in found if file.kind == "file"}
    splits = naming.splits_of(files, posixpath.basename(tree.roots[""]))
    if is_ours:
        splits |= {key: m[1] for key in files if (m := re.match(_OUR_NAME, key))}
    shards = [
        ShardFile(tree.locate(key), as_text(key), splits[key], file.size)
        for key, file in files.items()
    ]
    faults = [
        Fault("missing_shard", f.key, "it is a broken link") for f in found if f.kind != "file"
    ]
    keys = [file.key for file in found]
    stats = [file.key for file in everything if file.key.endswith("_stats.json")]
    gaps = (*naming.series_faults(keys), *naming.tar_gaps(keys + stats))
    return shards, faults + [fault for fault in gaps if tree.wants(fault.shard)]


def _ours_among(tree: Tree, files: Iterable[File]) -> list[File]:
    """Data sets in several containers may lie side by side, and none of them is a stray."""

    @functools.cache
    def container_in(folder: str) -> str | None:
        manifest = open_manifest(folder)[0]
        return manifest.container if manifest else None

    homes = ((f, *names.home_of(tree.locate(f.key))) for f in files if f.kind == "file")
    ours = (
        f
        for f, home, name in homes
        if re.fullmatch(names.SHARD_PATTERN, name)
        and container_in(home) == names.container_of(name)
    )
    return sorted(ours, key=lambda file: file.key)


def shards_among(tree: Tree, files: Iterable[File], containers: Iterable[str]) -> list[File]:
    """Those of the first container that has any. So a table beside tars only describes them."""
    candidates = [file for file in files if file.kind in ("file", "broken_link")]
    for name in containers:
        own = [file for file in candidates if names.container_of(file.key) == name]
        if found := _tfrecords_among(tree, own) if name == "tfrecord" else own:
            return found
    return []


def _tfrecords_among(tree: Tree, files: Iterable[File]) -> list[File]:
    """A damaged shard must not pass for a side file, so names count as well as bytes."""
    candidates = [file for file in files if not naming.is_side_file(file.key)]
    found: dict[str, File] = {}

    def take(test: Callable[[File], bool]) -> None:
        found.update({f.key: f for f in candidates if f.key not in found and test(f)})

    def is_shard(file: File) -> bool:
        return file.kind == "file" and _is_shard(tree.locate(file.key), file)

    take(lambda file: naming.has_shard_extension(file.key))
    rest = [file for file in candidates if file.key not in found]
    answers = storage.overlapped(tree.roots[""], is_shard, rest)
    found.update({file.key: file for file in itertools.compress(rest, answers)})
    families = set(map(naming.family, found))
    take(lambda file: naming.family(file.key) in families)
    return [file for file in candidates if file.key in found]


def _is_shard(path: str, file: File) -> bool:
    if starts_with_record(path):
        return True
    if naming.has_other_extension(file.key):
        return False
    head = storage.read(path, 0, _SEARCHED_BYTES)
    is_broken_archive = naming.is_named_compressed(file.key) and not inflate_head(head, "gzip")
    return naming.hints_at_shard(file.key) or is_broken_archive or bool(find_headers(head))


def in_number_order(name: str) -> list[str]:
    """`part-2` before `part-10`."""
    return [word.zfill(20) if word.isdecimal() else word for word in re.split(r"(\d+)", name)]
