"""Which of a data set's files, or files named like them, lie in an output folder."""

import posixpath
import re
from collections.abc import Iterable

from shardmill import storage
from shardmill.shards import names
from shardmill.shards.manifest import Manifest


def files_in(folder: str, wanted: Iterable[str]) -> dict[str, storage.Entry]:
    """By path below the folder. Only subfolders that `wanted` leads into are looked at."""
    folders, files = storage.list_folder(folder)
    found = {file.name: file for file in files}
    for below in {posixpath.dirname(name) for name in wanted}.intersection(folders):
        inside = storage.list_folder(storage.join(folder, below))[1]
        found |= {f"{below}/{file.name}": file for file in inside}
    return found


def unlisted_shards(folder: str, manifest: Manifest, kind: str) -> list[str]:
    """Those that would pass for a data set's in that container, or in the default one."""
    known = set(manifest.files())
    return [
        name
        for name in files_in(folder, [names.shard_name("train", 0, 1, "none", kind)])
        if re.fullmatch(names.SHARD_PATTERN, name)
        and names.container_of(name) in (kind, "tfrecord")
        and name not in known
    ]
