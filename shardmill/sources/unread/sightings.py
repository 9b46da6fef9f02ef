"""What a listing shows of the images and the skipped files, in a bounded size."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from shardmill.records.hash_sample import HashSample
from shardmill.records.hashing import Hashes, hash_each
from shardmill.sources.annotated.pairs import is_mask, is_picture, stem_of
from shardmill.sources.annotated.splits import split_of_path
from shardmill.storage.tree import File, Tree

_FILES_PER_EXTENSION, _EXTENSIONS = 48, 64


def hash_names(names: Iterable[str]) -> Hashes:
    return hash_each(os.fsencode(name.lower()) for name in names)


def placed_stem(tree: Tree, key: str) -> str:
    """Splits often number their images alike."""
    split = split_of_path(tree, key)
    return f"{split}/{stem_of(key)}" if split else stem_of(key)


@dataclass
class Sightings:
    stems: HashSample = field(default_factory=HashSample)  # Of the images.
    unlabelled: HashSample = field(default_factory=HashSample)  # Of those with no annotation.
    skipped: dict[str, list[File]] = field(default_factory=dict)  # Some of each extension.
    counts: Counter[str] = field(default_factory=Counter)
    matched: set[tuple[str, str]] = field(default_factory=set)  # As `Tree.matched`.

    def add_images(self, files: Iterable[File]) -> None:
        self.stems.add(hash_names(stem_of(file.key) for file in files))

    def add_unlabelled(self, tree: Tree, files: Iterable[File]) -> None:
        names = {name for f in files for name in (stem_of(f.key), placed_stem(tree, f.key))}
        self.unlabelled.add(hash_names(names))

    def add_skipped(self, file: File) -> None:
        if file.kind == "file" and file.size and (is_mask(file) or not is_picture(file)):
            self._keep(file.extension, [file], 1)

    def merge(self, other: "Sightings") -> "Sightings":
        self.stems.merge(other.stems)
        self.unlabelled.merge(other.unlabelled)
        self.matched |= other.matched
        for extension, files in other.skipped.items():
            self._keep(extension, files, other.counts[extension])
        return self

    def by_extension(self) -> Iterator[tuple[str, list[File]]]:
        return ((extension, _likeliest(files)) for extension, files in sorted(self.skipped.items()))

    def _keep(self, extension: str, files: list[File], count: int) -> None:
        kept = self.skipped.setdefault(extension, [])
        kept += files
        self.counts[extension] += count
        if len(kept) > 4 * _FILES_PER_EXTENSION:
            kept[:] = _likeliest(kept)
        if len(self.skipped) > _EXTENSIONS:  # As in a.001 and a.002, which name no kind of file.
            last = max(self.skipped, key=lambda name: (not name[1:].isalpha(), len(name), name))
            del self.skipped[last], self.counts[last]


def _likeliest(files: list[File]) -> list[File]:
    """A list of labels lies near the top, and is large."""
    return sorted(files, key=lambda f: (f.key.count("/"), -f.size, f.key))[:_FILES_PER_EXTENSION]
