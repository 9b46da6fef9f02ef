"""Looking for the data sets below a folder, or among those that a glob matches."""

from dataclasses import dataclass, field

from shardmill import storage
from shardmill.shards import names
from shardmill.shards.claims import open_manifest
from shardmill.storage.tree import File, Folder, Tree


@dataclass
class Folders:
    published: list[str] = field(default_factory=list)  # Keys. A manifest may be damaged.
    containers: set[str] = field(default_factory=set)  # Theirs.
    unpublished: list[str] = field(default_factory=list)
    other_files: list[File] = field(default_factory=list)  # Those outside the published folders.


def is_published(folder: str) -> bool:
    return any(open_manifest(folder))


def was_begun(folder: str) -> bool:
    return storage.is_folder(storage.join(folder, names.PRIVATE))


def folders_below(tree: Tree) -> Folders:
    found = Folders()

    def look(folder: Folder) -> tuple[Folder, tuple[Folder, ...], list[File]]:
        children, files = tree.look_in(folder)
        return folder, children, list(files)

    level = [Folder("")]
    while level:
        looked, level = storage.overlapped(tree.roots[""], look, level), []
        for folder, children, files in looked:
            key, path = folder.key, tree.locate(folder.key)
            begun = any(child.key == f"{key}/{names.PRIVATE}" for child in children)
            marked = begun or any(file.key == f"{key}/{names.MANIFEST}" for file in files)
            # A glob that picks among a folder's files doesn't mean the whole data set.
            if marked and tree.wants(f"{key}/any/file"):
                manifest, faults = open_manifest(path)
                if manifest or faults:
                    found.containers |= {manifest.container} if manifest else set()
                    found.published.append(key)
                    continue
                found.unpublished += [key] * begun
            found.other_files += files
            level += (child for child in children if not tree.is_ignored(child.key))
    return found
