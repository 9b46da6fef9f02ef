"""How a source's array files fit together: which are records, which are rows, and in what split."""

import itertools
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.sources.arrays import EXTENSIONS
from shardmill.sources.arrays import names as array_names
from shardmill.sources.arrays.files import BadArrayFile, SavedArray, open_npy, open_npz
from shardmill.sources.arrays.names import DATA, by_split, split_and_feature, stem
from shardmill.sources.arrays.rows import ArrayRows
from shardmill.sources.images.branches import (
    Branch,
    Prober,
    find_branches,
    is_lost_folder,
    split_and_class,
)
from shardmill.storage.damage import DamagedFile
from shardmill.storage.tree import File, Folder, Tree

# More files than this are samples, whatever their names.
_MOST_NAMED_FILES = 200


def is_array(file: File) -> bool:
    return file.extension in EXTENSIONS


def is_data(tree: Tree, file: File) -> bool:
    """Whether the file must end as records or a rejection."""
    if file.key in tree.roots:
        return file.kind != "loop"
    return file.kind not in ("ignored", "loop") and (is_array(file) or is_lost_folder(file))


@dataclass(frozen=True)
class Arrangement:
    tree: Tree
    branches: list[Branch]
    label_from: str | None = None
    by_rows: bool = True
    # SOURCE's files are named by split. None of them can be spared, if they give rows.
    split_in_names: bool = False
    # Rows that span files, such as x_train.npy and y_train.npy, under one of their files' keys.
    # The other files have an empty list.
    joined: Mapping[str, list[ArrayRows]] = field(default_factory=dict)

    @classmethod
    def find(cls, tree: Tree, options: ConvertOptions) -> "Arrangement":
        branches = find_branches(Prober(tree, is_data, "arrays"), options.label_from)
        arrangement = cls(tree, branches, options.label_from)
        if not storage.is_folder(tree.roots[""]):
            # A lone file that is being divided, or added to, is train by any name.
            is_named = not (options.splits or options.from_) and bool(arrangement._named_split(""))
            return replace(arrangement, by_rows=options.records != "files", split_in_names=is_named)
        found = (file.key for file in tree.walk(Folder("")) if is_data(tree, file))
        keys = list(itertools.islice(found, _MOST_NAMED_FILES + 1))
        is_named = (
            len({posixpath.dirname(key) for key in keys}) == 1
            and all(map(arrangement._named_split, keys))
            and not any(branch.key and branch.key not in tree.roots for branch in branches)
        )
        are_features = (
            is_named
            and len(keys) <= _MOST_NAMED_FILES
            and not any(map(array_names.is_numbered, keys))
        )
        by_rows = options.records == "rows" or (are_features and options.records is None)
        arrangement = replace(arrangement, by_rows=by_rows, split_in_names=is_named)
        if not (by_rows and are_features):
            return arrangement
        # The one folder that holds them is a wrapper, and no class.
        unlabelled = [replace(branch, classes_in=None) for branch in branches]
        joined = arrangement._join("", keys)
        for root in filter(None, tree.roots):
            added = [file.key for file in tree.walk(Folder(root)) if is_data(tree, file)]
            joined |= arrangement._join(root, added) if added else {}
        return replace(arrangement, branches=unlabelled, joined=joined)

    def name(self, key: str) -> str:
        """A SOURCE that is one file has no path below it, so it goes by its name."""
        root = self.tree.roots.get(key)
        return posixpath.join(key, posixpath.basename(root)) if root else key

    def can_reject(self, file: File) -> bool:
        return file.key not in self.tree.roots and not (self.by_rows and self.split_in_names)

    def split_and_class(self, key: str, named: str | None = None) -> tuple[str | None, str | None]:
        """`named` is the split that the arrays' own names give."""
        split, label = split_and_class(self.name(key), self.branches, self.label_from)
        if split != "train" or any(b.key and b.split == "train" for b in self.branches):
            return split, label
        return named or (self._named_split(key) if self.split_in_names else split), label

    def arrays_in(self, file: File) -> dict[str, SavedArray]:
        path = self.tree.locate(file.key)
        if file.kind == "broken_link":
            raise BadArrayFile(path, "broken_link", "the link points to nothing")
        if file.kind == "special":
            raise BadArrayFile(path, "not_an_array", "it is a pipe, socket or device")
        try:
            if storage.read(path, 0, 2) == b"PK":
                return open_npz(path, self.tree.is_ignored)
            return {DATA: open_npy(path)}
        except (FileNotFoundError, PermissionError, DamagedFile) as error:
            raise BadArrayFile(path, "unreadable", f"{error.strerror}".lower()) from None

    def rows_in(self, file: File) -> list[ArrayRows]:
        rows = self.joined.get(file.key)
        if rows is None:
            rows = rows_by_split(as_text(self.name(file.key)), self.arrays_in(file))
        splits = {self.split_and_class(file.key, part.split)[0] for part in rows}
        if len(splits) < len(rows):
            raise UsageError(
                f"{rows[0].name} holds several splits, but its folder or --from makes it one. "
                "Give it as SOURCE by itself."
            )
        return rows

    def _named_split(self, key: str) -> str | None:
        return split_and_feature(stem(self.name(key)))[0]

    def _join(self, root: str, keys: list[str]) -> dict[str, list[ArrayRows]]:
        arrays: dict[str, SavedArray] = {}
        for key in keys:
            for name, array in self.arrays_in(File(key, 0)).items():
                if array.member is None:
                    name = stem(self.name(key))
                elif not split_and_feature(name)[0]:  # In train.npz, x is x_train.
                    name = f"{self._named_split(key) or 'train'}_{name}"
                if arrays.setdefault(name, array) != array:
                    raise UsageError(
                        f"{arrays[name].path} and {array.path} both give {name}. Leave one out "
                        "with --exclude, or pass --records files."
                    )
        rows = rows_by_split(as_text(self.tree.roots[root]), arrays)
        return {key: [] for key in keys} | {keys[0]: rows}


def rows_by_split(place: str, arrays: Mapping[str, SavedArray]) -> list[ArrayRows]:
    return [
        ArrayRows.of(place, split, {feature: arrays[name] for feature, name in names.items()})
        for split, names in by_split(arrays, place).items()
    ]
