"""Which of a source's files are shards, and what their names and manifests say."""

import contextlib
import functools
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.shards import naming
from shardmill.shards.claims import open_manifest
from shardmill.shards.find import find_in, starts_with_record
from shardmill.shards.model import Dataset, ShardFile
from shardmill.shards.names import EXTENSIONS, LISTS, MANIFEST, container_of, home_of
from shardmill.sources.base import Sample
from shardmill.storage.tree import File, Tree, is_within

_NEED_NO_RIVAL = ("arrayrecord", "webdataset")
# What img2dataset, wids, OpenCLIP and timm write beside their shards.
_DESCRIBES = re.compile(r"(\d+_stats|.*\.wids|sizes|_info)\.json")


def is_shard(path: str, file: File, container: str) -> bool:
    """Beyond doubt, for telling a source's format. Parquet is told by `reviewed`."""
    if file.kind != "file" or container_of(path) != container or container == "parquet":
        return False
    if container == "webdataset":  # One that is named alone may be an archive of anything.
        return bool(file.key) or naming.is_numbered_tar(path)
    if container == "arrayrecord":
        return True
    is_unknown = not naming.has_other_extension(path)
    return not naming.is_side_file(path) and (
        naming.has_shard_extension(path) or (is_unknown and starts_with_record(path))
    )


def container_in(folder: str) -> str | None:
    """Where the folder is a data set of ours."""
    manifest = open_manifest(folder)[0] if storage.exists(storage.join(folder, MANIFEST)) else None
    return manifest.container if manifest else None


def reviewed(tree: Tree, found: Sample) -> Sample:
    """Tables beside shards describe them. Our data set among other data was made from it."""
    ours = functools.cache(container_in)

    def home(file: File) -> str:
        return home_of(tree.locate(file.key))[0]

    def is_ours(file: File) -> bool:
        return bool(ours(home(file)))

    @functools.cache
    def holds_our_parquet(folder: str) -> bool:
        with contextlib.suppress(UsageError):  # Another program's manifest can look like ours.
            return ours(folder) == "parquet"
        return False

    tables = found.get("table", [])
    parquet = (f for f in tables if container_of(tree.locate(f.key)) == "parquet")
    moved = [f for f in parquet if holds_our_parquet(home(f))]
    found = found | {"parquet": [*found.get("parquet", []), *moved]}
    if any(map(found.get, _NEED_NO_RIVAL)) and _has_other_data(found, is_ours):
        found |= {name: list(filter(is_ours, found.get(name, []))) for name in _NEED_NO_RIVAL}
    shards = {name: found[name] for name in EXTENSIONS if found.get(name)}
    rest = {name: files for name, files in found.items() if name not in EXTENSIONS}
    rest["table"] = tables = [file for file in tables if file not in moved]
    tars = shards.get("webdataset", [])
    stems = {file.key.removesuffix(".tar") for file in tars}
    data = [
        f
        for f in tables
        if f.extension != ".json"
        and posixpath.basename(f.key) not in LISTS
        and f.key.removesuffix(".parquet") not in stems
    ]
    has_rivals = any((rest | {"table": data}).values())
    every = [file for files in shards.values() for file in files]
    if every and all(map(is_ours, every)):
        homes = set(map(home, every))
        shards = {} if has_rivals else {next(iter(shards)): every}
        data = [f for f in tables if home(f) not in homes] if has_rivals else data
    rest["table"] = data if every else tables
    return {name: files for name, files in (rest | shards).items() if files}


def _has_other_data(found: Sample, is_ours: Callable[[File], bool]) -> bool:
    """Beside which anyone's tars and ArrayRecord files are skipped, as archives or exports."""
    tables = found.get("table", [])
    keys = {file.key for file in tables}

    def describes(file: File) -> bool:
        folder, name = posixpath.split(file.key)
        is_of_tfds = posixpath.join(folder, "dataset_info.json") in keys
        return (
            bool(_DESCRIBES.fullmatch(name))
            or (is_of_tfds and file.extension == ".json")
            or f"{file.key.removesuffix('.parquet')}_stats.json" in keys
            or is_ours(file)
        )

    others = (files for name, files in found.items() if name not in (*_NEED_NO_RIVAL, "table"))
    return any(others) or not all(map(describes, tables))


def dataset_under(tree: Tree, key: str, container: str) -> Dataset:
    root = tree.roots[key]
    own = Tree({"": root}, output=tree.output) if key else replace(tree, roots={"": root})
    dataset = find_in(own, root, container)
    held = [shard.container for shard in dataset.shards]
    if held and container not in held:
        raise UsageError(
            f"{root} is {held[0]}, not {container}. --format says what SOURCE is, and --container "
            "what to write."
        )
    return dataset


def keyed_shards(tree: Tree, top: str, dataset: Dataset) -> Iterator[tuple[str, ShardFile]]:
    """The shards under one of the tree's roots, each with its key in the tree."""
    root = tree.roots[top]
    others = [storage.identity(place) for key, place in tree.roots.items() if key and not top]
    for shard in dataset.shards:
        key = posixpath.normpath(posixpath.join(top, posixpath.relpath(shard.path, root)))
        if top and tree.wants(key):
            yield key, replace(shard, split=top, name=as_text(key) if key != top else shard.name)
        elif not top and not any(is_within(storage.identity(shard.path), o) for o in others):
            yield "" if key == "." else key, shard


def split_of(shard: ShardFile) -> str:
    return "train" if shard.split == naming.UNNAMED and not shard.listed else shard.split
