"""A row's own split: from its file's name, or from --split-column."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.errors import Problems, UsageError
from shardmill.messages import counted, listed
from shardmill.sources.split_names import check_splits, split_named
from shardmill.sources.tables import formats
from shardmill.sources.tables.rows import Rows
from shardmill.sources.tables.table_columns import texts_of
from shardmill.storage.tree import File, Tree

_MOST_SPLITS = 100


def split_of(file: File, tree: Tree, options: ConvertOptions, dotted: bool = False) -> str | None:
    """The split that a file's path names, if any. With `dotted`, also as wiki.test.txt does."""
    top = file.key.partition("/")[0]
    if top and top in tree.roots:
        return top
    if options.split_column or (not file.key and (options.splits or options.from_)):
        return None  # A lone file that is being divided, or added to, is train by any name.
    names = (file.key or posixpath.basename(tree.roots[""])).split("/")
    names += names[-1].split(".")[1:] if dotted else []
    # train.csv.gz, train-00000-of-00004.parquet, train_labels.csv, split=train/part-0.parquet
    words = (re.sub(r"\..*|-\d+-of-\d+.*|^split=|[_-]labels?(?=\.)", "", name) for name in names)
    return next(filter(None, map(split_named, words)), None)


def split_of_rows(
    rows: Rows, own: str | None, options: ConvertOptions
) -> tuple[pa.Array | str, Problems]:
    if own or not options.split_column:
        return own or "train", {}
    cells = texts_of(rows, options.split_column, options).fill_null("").dictionary_encode()
    names = pa.array(map(_as_split, cells.dictionary.to_pylist()), pa.string()).take(cells.indices)
    problems = {
        row: (
            "no_split",
            f"{options.split_column} is {cells[row].as_py()!r}, and a split's name has only "
            "letters, digits and _",
        )
        for row in pc.indices_nonzero(names.is_null()).to_pylist()
    }
    return names, problems


def _as_split(cell: str) -> str | None:
    return cell.lower() if re.fullmatch(r"\w+", cell, re.ASCII) else None


class FileColumns(NamedTuple):
    split: str
    format: str
    columns: frozenset[str]


Pair = tuple[str, str, frozenset[str], frozenset[str]]  # Two files, and their columns.


@dataclass
class SplitFiles:
    """Which splits there are, and whether their files belong together."""

    files: dict[str | None, str] = field(default_factory=dict)  # One for each named split.
    in_column: set[str] = field(default_factory=set)
    layouts: dict[FileColumns, str] = field(default_factory=dict)  # A file for each.
    # A JSON row may leave out keys, so only all the keys of a split's files say what they hold.
    json_keys: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # By split and format.
    empty: dict[str, str] = field(default_factory=dict)  # A file with no rows, by named split.
    filled: set[str | None] = field(default_factory=set)
    # For rows that nothing else gives a split: how many have their image in each split's folder.
    of_images: Counter[str | None] = field(default_factory=Counter)

    @property
    def image_splits(self) -> tuple[str, ...]:
        """A single such folder, as blood_test/, may be a class, and divides nothing."""
        if len(self.of_images.keys() - {None}) < 2:
            return ()
        return tuple(sorted({split or "train" for split in self.of_images}))

    @classmethod
    def of(cls, rows: Rows, file: str, own: str | None, options: ConvertOptions) -> "SplitFiles":
        names, _ = split_of_rows(rows, own, options)
        in_column = set() if isinstance(names, str) else set(names.drop_null().unique().to_pylist())
        found = cls(
            {own: file}, in_column, filled={own or "train"} if len(rows) or rows.bad else set()
        )
        if len(rows) and (kind := formats.format_of(file)):
            split, columns = own or "train", frozenset(rows.columns)
            if kind in ("json", "jsonl"):
                found.json_keys[split, kind], columns = set(columns), frozenset()
            found.layouts[FileColumns(split, kind, columns)] = file
        return found

    def merge(self, other: "SplitFiles") -> "SplitFiles":
        for split, file in other.files.items():
            self.files[split] = min(file, self.files.get(split, file))
        for split, file in other.empty.items():
            self.empty[split] = min(file, self.empty.get(split, file))
        self.filled |= other.filled
        self.of_images += other.of_images
        for layout, file in other.layouts.items():
            self.layouts[layout] = min(file, self.layouts.get(layout, file))
        for files, keys in other.json_keys.items():
            self.json_keys.setdefault(files, set()).update(keys)
        if len(self.in_column) <= _MOST_SPLITS:
            self.in_column |= other.in_column
        return self

    def check(self, options: ConvertOptions) -> None:
        named = {s: file for s, file in self.files.items() if s and s not in (options.from_ or ())}
        if named and None in self.files:
            stray = self.files[None].replace("'", "'\\''")
            raise UsageError(
                f"Some tables are named like splits ({listed(sorted(named.values()))}), and "
                f"{self.files[None]} isn't. Leave it out with --exclude '{stray}', or "
                "name each split's table: SOURCE for train, and --from val=PATH."
            )
        if len(self.in_column) > _MOST_SPLITS:
            raise UsageError(
                f"--split-column {options.split_column} has more than {_MOST_SPLITS} values. "
                "To keep equal values in one split, use --group-by with --splits."
            )
        check_splits({*named, *self.in_column, *self.image_splits} or {"train"}, options)
        for first, second, columns, others in self._within_splits():
            if _share_few(columns, others):
                raise UsageError(
                    f"{first} and {second} share few columns, so they are hardly parts of one "
                    "table. Choose the files with --include or --exclude."
                )

    def warnings(self) -> Iterator[str]:
        for first, second, columns, others in self._within_splits()[:3]:
            if columns != others:
                yield (
                    f"{first} and {second} differ in the columns "
                    f"{listed(sorted(columns ^ others))}, which are absent from the rows of a "
                    "file that lacks them."
                )
            else:
                yield (
                    f"{first} and {second} are both read. If they are one table in two formats, "
                    "leave one out with --exclude."
                )
        if self.image_splits and (rest := self.of_images[None]):
            yield (
                f"The images' folders give the splits, but for {counted(rest, 'row')} whose image "
                "is in no such folder. Those go to train."
            )
        firsts = [files[0] for files in self._by_split().values()]
        for second, others in firsts[1:]:
            if _share_few(firsts[0][1], others):
                yield f"{firsts[0][0]} and {second} are splits that share few columns."
        for split in sorted(self.empty.keys() - self.filled):
            yield f"{self.empty[split]} has no rows, so there is no split {split}."

    def _by_split(self) -> dict[str, list[tuple[str, frozenset[str]]]]:
        """A file for each format and set of columns that a split has."""
        splits: dict[str, list[tuple[str, frozenset[str]]]] = {}
        for file, (split, kind, columns) in sorted((f, each) for each, f in self.layouts.items()):
            keys = self.json_keys.get((split, kind), ())
            splits.setdefault(split, []).append((file, columns.union(keys)))
        return splits

    def _within_splits(self) -> list[Pair]:
        return [
            (first, second, columns, others)
            for (first, columns), *rest in self._by_split().values()
            for second, others in rest
        ]


def _share_few(columns: frozenset[str], others: frozenset[str]) -> bool:
    return len(columns & others) < min(len(columns), len(others)) / 2
