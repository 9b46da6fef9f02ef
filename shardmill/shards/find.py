"""The shards in one folder or file, or among the files that a glob matches."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace

from shardmill import storage
from shardmill.config.values import split_order
from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.shards import names, naming
from shardmill.shards.claims import open_manifest
from shardmill.shards.containers.tfrecord.content import HEAD_BYTES, compression_of, inflate_head
from shardmill.shards.containers.tfrecord.headers import find_headers, length_in
from shardmill.shards.described import describe_folders, from_manifest
from shardmill.shards.manifest import Manifest, read_manifest
from shardmill.shards.model import Dataset, Description, Fault, ShardFile
from shardmill.storage.tree import File, Folder, Tree

_SEARCHED_BYTES = 2**20


def as_argument(location: str) -> str:
    """For a command that can be copied."""
    return shlex.quote(f"./{location}" if location.startswith("-") else location)


def find_in(tree: Tree, location: str) -> Dataset:
    """`tree` has one root. What it leaves out is neither read nor missed."""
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
        shards, more = _unlisted(tree, is_ours=bool(faults))
        described = describe_folders([shard.path for shard in shards])
        stated = {path: split for each in described for path, split in each.splits.items()}
        # A glob that picks one split's shards needs no name for it.
        if not tree.pattern or len(set(stated.values())) > 1:
            shards = [replace(s, split=stated.get(s.path, s.split)) for s in shards]
    if not shards and not manifest:
        how = "no TFRecord file matches this pattern" if tree.pattern else "it has no TFRecord file"
        raise UsageError(f"{location}: {how}. Name a folder of shards, a shard, or a glob.")
    faults += [replace(fault, shard=as_text(fault.shard)) for fault in more]
    shards.sort(key=lambda shard: (split_order(shard.split), in_number_order(shard.name)))
    return Dataset(location, tuple(shards), manifest, tuple(faults), described)


def starts_with_record(path: str) -> bool:
    head = storage.read(path, 0, HEAD_BYTES)
    return length_in(inflate_head(head, compression_of(head))) is not None


def _lone_file(path: str, location: str) -> Dataset:
    folder, _, name = path.rpartition("/")
    entry = storage.describe(folder, name)
    if entry.kind != "file" or (naming.has_other_extension(name) and not starts_with_record(path)):
        raise UsageError(f"{location} isn't a TFRecord file. Name a shard, or a folder of them.")
    split = naming.splits_of([name], posixpath.basename(folder))[name]
    shard = ShardFile(path, as_text(name), split, entry.size)
    return Dataset(location, (shard,), None, (), describe_folders([path]))


def _listed(tree: Tree, manifest: Manifest) -> tuple[list[ShardFile], list[Fault]]:
    """A stray is reported and not read, since `load` wouldn't read it either."""
    files = {file.key: file for file in tree.walk(Folder("", recursive=False))}
    listed = {s.file: (name, s) for name, split in manifest.splits.items() for s in split.shards}
    shards, faults, paths = [], [], _path_feature(manifest)
    for name, (split, shard) in listed.items():
        if not tree.wants(name):
            continue
        if name in files and files[name].kind == "file":
            path, size = tree.locate(name), files[name].size
            shards.append(ShardFile(path, name, split, size, shard, None, paths, manifest.schema))
        else:
            cause = f"the manifest lists it, with {shard.records:,} records"
            faults.append(Fault("missing_shard", name, cause))
    strays = shards_among(tree, (file for file in files.values() if file.key not in listed))
    faults += [Fault("manifest_mismatch", f.key, "the manifest doesn't list it") for f in strays]
    # A shard can also be lost together with its entry.
    gaps = (fault for fault in naming.series_faults(listed) if fault.code == "missing_shard")
    return shards, faults + [f for f in gaps if f.shard not in files and tree.wants(f.shard)]


def _path_feature(manifest: Manifest) -> str | None:
    """Only where each record was an image file. Several rows of a table may name one image."""
    image = manifest.schema.features.get(manifest.schema.name_of("image") or "")
    is_of_files = image and image.encoding in ("image", "raw")
    has_rows = "image_column" in manifest.options
    return manifest.schema.name_of("path") if is_of_files and not has_rows else None


def _unlisted(tree: Tree, is_ours: bool) -> tuple[list[ShardFile], list[Fault]]:
    found = shards_among(tree, tree.walk(Folder("")))
    files = {file.key: file for file in found if file.kind == "file"}
    splits = naming.splits_of(files, posixpath.basename(tree.roots[""]))
    if is_ours:
        splits |= {key: m[1] for key in files if (m := re.match(r"(\w+)-\d+-of-\d+\.", key))}
    shards = [
        ShardFile(tree.locate(key), as_text(key), splits[key], file.size)
        for key, file in files.items()
    ]
    faults = [
        Fault("missing_shard", f.key, "it is a broken link") for f in found if f.kind != "file"
    ]
    return shards, faults + [
        fault for fault in naming.series_faults(f.key for f in found) if tree.wants(fault.shard)
    ]


def shards_among(tree: Tree, files: Iterable[File]) -> list[File]:
    """A damaged shard must not pass for a side file, so names count as well as bytes."""
    candidates = [file for file in files if file.kind in ("file", "broken_link")]
    candidates = [file for file in candidates if not naming.is_side_file(file.key)]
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
