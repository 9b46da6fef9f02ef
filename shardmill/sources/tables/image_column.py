"""--image-column and --audio-column: finding the file that each row names."""

import functools
import os
import posixpath
import re
import threading
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import Problems, UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.media import codec_named
from shardmill.messages import as_text, listed
from shardmill.records import wav
from shardmill.records.batch import Batch
from shardmill.records.schema import BYTES, IMAGE_DATA, IMAGE_FILE, TEXT, Schema
from shardmill.sources.accents import spellings
from shardmill.sources.split_names import split_named
from shardmill.sources.tables.rows import Rows
from shardmill.sources.tables.table_columns import TableTypes, texts_of
from shardmill.storage import mounts
from shardmill.storage.tree import Tree, stamp_of
from shardmill.storage.web import rules

# What a row's file adds to it, by its kind. Either is the field `image` until it is opened.
OWN_FIELDS = {
    "image": ("image", "path", "height", "width", "channels"),
    "audio": ("audio", "image", "path", *wav.SIZES),
}
_IMAGE_WORD = r"images?|imgs?|jpe?g(?:images)?|png|photos|pictures|data"
_AUDIO_WORD = r"audios?|clips|flac|mp3|recordings|sounds|wavs?|data"
_WORDS = {"image": _IMAGE_WORD, "audio": _AUDIO_WORD}
_FOLDERS_REMEMBERED = 64
_FOREIGN = re.compile(r"/|[A-Za-z]:/|\.\./")

_listing = threading.Lock()  # On a store, many rows are looked up at once.


class Home(NamedTuple):
    """Of a table's file."""

    split: str | None
    folder: str


@dataclass
class ImageFinder:
    options: ConvertOptions
    root: str
    folders: dict[str | None, list[str]]  # Where to look, below the root. None: for any split.
    media: str = "image"
    _stems: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions) -> "ImageFinder":
        source = tree.roots[""]
        beside = source if storage.is_folder(source) else posixpath.dirname(source)
        root = mounts.resolve(options.image_root) if options.image_root else beside
        media = "audio" if options.audio_column else "image"
        if not storage.is_folder(root):
            raise UsageError(f"--{media}-root {root}: no such folder.")
        folders: dict[str | None, list[str]] = {None: [""]}
        for split, folder in _image_folders(root, "", None, media):
            folders.setdefault(split, []).append(folder)
        return cls(options, root, folders, media)

    @property
    def extensions(self) -> Container[str]:
        return IMAGE_EXTENSIONS if self.media == "image" else codec_named(self.media).extensions

    @property
    def _column(self) -> str:
        return self.options.image_column or ""

    def schema(self, schema: Schema, types: TableTypes) -> Schema:
        embedded = self._embedded(types.schema)
        features = {
            name: feature
            for name, feature in schema.features.items()
            if name != embedded and not (name == self._column and name in OWN_FIELDS[self.media])
        }
        if clashes := [name for name in OWN_FIELDS[self.media] if name in features]:
            raise UsageError(
                f"The {self.media}'s own {listed(clashes)} would clash with the table's column "
                f"of that name. Rename the column, or pass --column {clashes[0]}:skip."
            )
        added = {"image": IMAGE_DATA} if embedded else {"image": IMAGE_FILE, "path": TEXT}
        return replace(schema, features=features | added)

    def attach(
        self, batch: Batch, rows: Rows, home: Home, types: TableTypes
    ) -> tuple[Batch, Problems]:
        embedded = self._embedded(types.schema)
        if embedded:
            images = batch.fields[embedded].cast(pa.large_binary())
            empty = enumerate(images.is_null().to_pylist())
            problems = {row: ("missing", f"{embedded} is empty") for row, is_so in empty if is_so}
            added = {"image": images}
        else:
            added, problems = self._locate(texts_of(rows, self._column, self.options), home)
            batch = batch.with_origin(stamp=added.pop("stamp"))
        fields = {**batch.fields, **added}
        kept = {name: fields[name] for name in batch.schema.features if name in fields}
        return replace(batch, fields=kept), problems

    def splits(self, rows: Rows, home: Home) -> list[str | None]:
        """For each row, the split that a folder above its image is named like."""
        column = rows.columns.get(self._column)
        if column is None or pa.types.is_binary(column.values.type):
            return [None] * len(rows)

        def split_of(cell: str | None) -> str | None:
            if self._is_fetched(cell):  # A stranger's folders say nothing about our splits.
                return None
            path = _as_path(cell or "")
            is_plain = not (_FOREIGN.match(path) or storage.is_remote(cell or ""))
            named = _splits_in(path)
            if not cell or (is_plain and (named or len(self.folders) < 3)):  # No need to look.
                return named[0] if named else None
            found = next(iter(self._find(cell, home)), path)
            found = found.removeprefix(storage.join(self.root, "x")[:-1])
            is_outside = _FOREIGN.match(found) or storage.is_remote(found)
            named = _splits_in(found)
            return named[-1 if is_outside else 0] if named else None

        cells = texts_of(rows, self._column, self.options).to_pylist()
        return list(storage.overlapped(self.root, split_of, cells))

    def distinct(self, cells: pa.Array, paths: pa.Array, home: Home) -> pa.Array:
        """The cells, but where one means another image in each table's folder, that one's path."""
        own = self._own_folder(home)
        if own is None or any(own in folders for folders in self.folders.values()):
            return cells

        def key(cell: str | None, path: bytes) -> str | bytes | None:
            beside = (f"{own}/{each}" for each in spellings(_as_path(cell))) if cell else ()
            return path if os.fsdecode(path).startswith(tuple(beside)) else cell

        return pa.array(map(key, cells.to_pylist(), paths.to_pylist()), pa.large_binary())

    def _embedded(self, schema: Schema) -> str | None:
        """The column, if it holds the images themselves, as Hugging Face's Parquet files do."""
        names = (self._column, f"{self._column}/bytes")
        return next((name for name in names if schema.features.get(name) == BYTES), None)

    def _is_fetched(self, cell: str | None) -> bool:
        return bool(self.options.download and cell and rules.is_url(cell))

    def _locate(self, cells: pa.Array, home: Home) -> tuple[dict[str, pa.Array], Problems]:
        def look_up(cell: str | None) -> tuple[list[str], int]:
            if cell and self._is_fetched(cell):
                return [rules.shown(cell)], 0
            found = self._find(cell, home) if cell else []
            if not found:
                return found, 0
            folder, _, name = self._path(found[0]).rpartition("/")
            return found, stamp_of(storage.describe(folder, name))

        images, paths, stamps, problems = [], [], [], {}
        texts = cells.to_pylist()
        finds = storage.overlapped(self.root, look_up, texts)
        for row, (cell, (found, stamp)) in enumerate(zip(texts, finds, strict=True)):
            paths.append(found[0] if found else "")
            images.append(cell if self._is_fetched(cell) else self._path(paths[-1]))
            stamps.append(stamp)
            if not cell:
                problems[row] = ("missing", f"{self._column} is empty")
            elif not found and rules.is_url(cell):
                problems[row] = ("missing", f"{cell} is a URL; pass --download")
            elif not found:
                folders = dict.fromkeys(chain.from_iterable(self._places(home)[:-1]))
                looked = listed(map(self._path, folders))
                problems[row] = (
                    "missing",
                    f"there is no {self.media} {cell} in {looked}; see --{self.media}-root",
                )
            elif len(found) > 1:
                problems[row] = ("ambiguous", f"{cell} could be {as_text(' or '.join(found))}")
        return {
            "image": pa.array(map(os.fsencode, images), pa.binary()),
            "path": pa.array(map(os.fsencode, paths), pa.binary()),
            "stamp": pa.array(stamps, pa.uint64()),
        }, problems

    def _own_folder(self, home: Home) -> str | None:
        """A table's folder, unless that is the root or the user has said where the images are."""
        if self.options.image_root or home.folder.rstrip("/") == self.root.rstrip("/"):
            return None
        if storage.is_remote(home.folder) and not storage.is_remote(self.root):
            return None
        return home.folder.removeprefix(storage.join(self.root, "x")[:-1])

    def _places(self, home: Home) -> list[list[str]]:
        """Groups of folders, likeliest first.

        Ids often start again in each split, so a split with a folder never looks in another's.
        """
        split, beside = home.split, self._own_folder(home)
        own = split or "train"
        others = [f for name, each in self.folders.items() if name not in (own, None) for f in each]
        may_borrow = split is None or own not in self.folders
        usual = self.folders.get(own, []) + self.folders[None]
        return [[beside] if beside else [], usual, others if may_borrow else []]

    def _find(self, cell: str, home: Home) -> list[str]:
        finds = (self._find_as_spelled(spelling, home) for spelling in spellings(cell))
        return next(filter(None, finds), [])

    def _find_as_spelled(self, cell: str, home: Home) -> list[str]:
        if storage.is_remote(self.root):
            if storage.is_remote(cell):
                return [cell] if storage.is_file(storage.resolve(cell)) else []
            if "//" in cell and cell[0] != "/" and storage.is_file(self._path(cell)):
                return [cell]
        written = _as_path(cell)
        if written.startswith("/") and storage.exists(written):
            return [written]
        if written.startswith("../") and (beside := self._own_folder(home)):
            path = posixpath.normpath(posixpath.join(beside, written))
            if not (path.startswith("../") or storage.is_remote(beside)) and (
                found := self._matches(path)
            ):
                return found
        # A path from another machine: some tail of it is below the root.
        names = written.lstrip("/").split("/")
        is_foreign = _FOREIGN.match(written)
        for tail in ("/".join(names[n:]) for n in range(len(names) if is_foreign else 1)):
            for group in self._places(home):
                if found := [p for f in group for p in self._matches(posixpath.join(f, tail))]:
                    return found
        # One empty cell makes pandas write every id of its column as a decimal.
        whole = re.fullmatch(r"(\d+)\.0+", cell)
        return self._find(whole[1], home) if whole else []

    def _matches(self, path: str) -> list[str]:
        if storage.is_file(self._path(path)):
            return [path]
        folder, stem = posixpath.split(path)
        with _listing:
            if folder not in self._stems:
                if len(self._stems) >= _FOLDERS_REMEMBERED:
                    self._stems.clear()
                self._stems[folder] = _images_by_stem(self._path(folder), self.extensions)
            return [posixpath.join(folder, name) for name in self._stems[folder].get(stem, ())]

    def _path(self, path: str) -> str:
        is_whole = path.startswith("/") or (
            storage.is_remote(self.root) and storage.is_remote(path)
        )
        return path if is_whole else storage.join(self.root, path)


def _as_path(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def _splits_in(path: str) -> list[str]:
    return list(filter(None, map(_split_of_folder, path.split("/")[:-1])))


@functools.lru_cache(maxsize=1024)
def _split_of_folder(name: str) -> str | None:
    return split_named(re.sub(rf"[_-](?:{_IMAGE_WORD}|{_AUDIO_WORD})$", "", name.lower()))


def _image_folders(
    root: str, folder: str, split: str | None, media: str
) -> Iterator[tuple[str | None, str]]:
    """Folders such as images/, train/, train_images/, images/train/ and train/train/."""
    for name in storage.list_folder(storage.join(root, folder))[0]:
        named = _split_of_folder(name)
        if named or re.fullmatch(_WORDS[media], name.lower()):
            path = posixpath.join(folder, name)
            yield split or named, path
            if not folder:
                yield from _image_folders(root, path, named, media)


def _images_by_stem(folder: str, extensions: Container[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for file in storage.list_folder(folder)[1] if storage.is_folder(folder) else ():
        stem, extension = posixpath.splitext(file.name)
        if extension.lower() in extensions:
            found.setdefault(stem, []).append(file.name)
    return found
