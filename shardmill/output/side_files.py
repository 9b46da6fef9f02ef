"""The files beside the shards that other tools read, and which of their names are free."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from shardmill import storage
from shardmill.output.contents import files_in
from shardmill.output.image_formats import noted_formats
from shardmill.output.label_map import label_map_files
from shardmill.output.moves import digest_of
from shardmill.output.sidecars import StagedFile
from shardmill.output.tally import Tally
from shardmill.output.tfds import tfds_files
from shardmill.shards import names
from shardmill.shards.containers import container
from shardmill.shards.manifest import Manifest


@dataclass(frozen=True)
class SideFiles:
    digests: dict[str, str]  # Of all that will be published.
    unstaged: dict[str, bytes]  # The content of those that no worker has written.
    taken: list[str]  # Names that somebody else's file has.


def plan_side_files(
    folder: str,
    manifest: Manifest,
    tally: Tally,
    sidecars: Mapping[str, StagedFile],
    ours: Collection[str],
) -> SideFiles:
    """`ours` are the side files that an earlier run wrote, and that may be replaced."""
    contents = tfds_files(manifest, noted_formats(tally.notes)) | label_map_files(manifest.schema)
    contents |= container(manifest.container).side_files(manifest)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    digests |= {
        name: file.sha256 for name, file in sidecars.items() if not name.startswith(names.PRIVATE)
    }
    taken = sorted(_taken(folder, {n: digest for n, digest in digests.items() if n not in ours}))
    return SideFiles(
        {name: digests[name] for name in sorted(digests.keys() - taken)},
        {name: contents[name] for name in contents.keys() - taken},
        taken,
    )


def replaceable(folder: str, manifest: Manifest | None) -> list[str]:
    """The side files that a run wrote. A data card is there to be added to, and is then theirs."""
    listed = (manifest and manifest.side_files) or {}
    card = storage.join(folder, names.CARD)
    is_edited = (
        names.CARD in listed and storage.is_file(card) and digest_of(card) != listed[names.CARD]
    )
    return [name for name in listed if not (is_edited and name == names.CARD)]


def _taken(folder: str, digests: Mapping[str, str]) -> Iterator[str]:
    """A file that is just what we would write is in nobody's way."""
    files, folders = files_in(folder, digests), storage.list_folder(folder)[0]
    for name, digest in digests.items():
        if name in files:
            if files[name].kind != "file" or digest_of(storage.join(folder, name)) != digest:
                yield name
        elif name in folders or name.partition("/")[0] in files:
            yield name
