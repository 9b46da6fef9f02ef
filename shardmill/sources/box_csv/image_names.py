"""Finding the image that a row names, in a listing."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from shardmill.sources.annotated.pairs import is_mask, stem_of
from shardmill.sources.annotated.splits import split_of_path, tails
from shardmill.sources.labels import class_name
from shardmill.storage.tree import File, Tree


class ImageIndex:
    def __init__(self, tree: Tree, images: Iterable[File]) -> None:
        self._tree = tree
        self._by_name: dict[str, list[File]] = defaultdict(list)
        self._splits = set()
        for image in images:
            for name in (class_name(posixpath.basename(image.key)), stem_of(image.key)):
                self._by_name[name].append(image)
            self._splits.add(split_of_path(tree, image.key))

    def find(self, cell: str, table_folder: str, split: str | None, is_moved: bool) -> list[File]:
        """The likeliest images: one, if all is well. A cell may lack folders or the extension."""
        cell = class_name(cell)
        namesakes = self._by_name.get(posixpath.basename(cell), [])
        folder = posixpath.dirname(cell)
        # Names often start again in each split, so a split with a folder keeps out of the others'.
        if split and split in self._splits and not folder:
            namesakes = [f for f in namesakes if split_of_path(self._tree, f.key) in (split, None)]
        homes = [(f, posixpath.dirname(class_name(self._tree.locate(f.key)))) for f in namesakes]
        for base in (table_folder, self._tree.roots[""]):
            exact = posixpath.normpath(posixpath.join(class_name(base), folder))
            if found := [file for file, home in homes if posixpath.normpath(home) == exact]:
                return found
        is_foreign = is_moved or re.match(r"/|[A-Za-z]:/|\.\./|\w+://", cell)
        for tail in tails(cell)[: None if is_foreign else 1]:
            ending = posixpath.dirname(f"/{tail}").rstrip("/")
            if found := [file for file, home in homes if home.endswith(ending)]:
                found = [file for file in found if not is_mask(file)] or found
                return [f for f in found if split_of_path(self._tree, f.key) == split] or found
        return []
