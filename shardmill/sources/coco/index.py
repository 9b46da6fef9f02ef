"""COCO files regrouped by image, in a temporary database, so that none has to fit in memory."""

import contextlib
import itertools
import marshal
import os
import posixpath
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from shardmill import storage
from shardmill.errors import DataError, SurroundingsError
from shardmill.imaging.settings import Size
from shardmill.messages import as_text
from shardmill.sources.annotated.fields import UnstoredFields
from shardmill.sources.annotated.splits import moved_warning
from shardmill.sources.coco import entries, shape
from shardmill.sources.coco.categories import Categories
from shardmill.sources.coco.json_items import list_items, marked_encoding
from shardmill.sources.coco.shape import CocoFile
from shardmill.storage.text import detect_encoding

_NAMES_TO_TRY = 50
_ROWS_AT_ONCE = 1000
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    CREATE TABLE listed (file, id, name, width, height, UNIQUE (file, id, name));
    CREATE TABLE objects (file, image, annotation);
    CREATE TABLE images (file, id, location, width, height);
"""
_INDEXES = """
    CREATE INDEX objects_by_image ON objects (file, image);
    CREATE INDEX images_by_id ON images (file, id);
    CREATE INDEX images_by_location ON images (location);
"""


class IndexedImage(NamedTuple):
    id: str
    location: str  # Empty where the file gives no name, or doesn't list the id.
    size: Size | None
    annotations: list[dict[str, Any]]
    shares_id: bool  # With another image.
    rival: tuple[int, str] | None  # The file and id of another entry for the same image.


@dataclass
class FileContents:
    categories: Categories
    rows: range = range(0)
    folder: str = ""
    warnings: list[str] = field(default_factory=list)
    unstored: UnstoredFields = field(default_factory=UnstoredFields)  # Outside `annotations`.


class Index:
    """Any thread may ask. SQLite deletes the database, even if the process is killed."""

    def __init__(self, files: Sequence[CocoFile], image_root: str | None, outlines: bool) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._image_root, self._outlines = image_root, outlines
        with self._using() as database:
            database.executescript(_TABLES)
            self.contents = [self._load(number, file) for number, file in enumerate(files)]
            database.executescript(_INDEXES)

    def __del__(self) -> None:
        self._database.close()

    def entries(self, rows: range) -> Iterator[IndexedImage]:
        for row in rows:
            with self._using():
                entry = self._entry(row)
            yield entry

    def lists(self, location: str) -> bool:
        with self._using() as database:
            query = "SELECT 1 FROM images WHERE location = ?"
            return bool(database.execute(query, [os.fsencode(location)]).fetchone())

    @contextlib.contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._database
        except sqlite3.OperationalError as error:
            raise SurroundingsError(
                f"The COCO annotations couldn't be sorted on the temporary disk ({error}). "
                "Free some space, or set TMPDIR."
            ) from error

    def _entry(self, row: int) -> IndexedImage:
        ask = self._database.execute
        query = "SELECT * FROM images WHERE rowid = ?"
        file, id_, location, width, height = ask(query, [row]).fetchone()
        query = "SELECT annotation FROM objects WHERE file = ? AND image = ? ORDER BY rowid"
        annotations = [marshal.loads(data) for (data,) in ask(query, [file, id_])]
        query = "SELECT 1 FROM images WHERE file = ? AND id = ? AND rowid != ?"
        shares_id = bool(ask(query, [file, id_, row]).fetchone())
        query = "SELECT file, id FROM images WHERE location = ? AND rowid != ? ORDER BY rowid"
        rival = ask(query, [location, row]).fetchone() if location else None
        size = Size(int(width), int(height)) if width else None
        return IndexedImage(id_, os.fsdecode(location), size, annotations, shares_id, rival)

    def _load(self, number: int, file: CocoFile) -> FileContents:
        try:
            contents = self._parse(number, file, marked_encoding(file.path))
        except UnicodeDecodeError:  # Only now is it worth a pass to tell the encoding.
            encoding, warning = detect_encoding(file.path, None, remedy="Save it as UTF-8.")
            try:
                contents = self._parse(number, file, encoding)
            except UnicodeDecodeError as error:
                near = error.object[max(0, error.start - 30) : error.end]
                raise DataError(
                    f"{file.path}: the text isn't {encoding} at {near!r}. Save it as UTF-8."
                ) from None
            contents.warnings += filter(None, [warning])
        first = self._next_row()
        contents.folder = self._place_images(number, file, contents.warnings)
        self._database.execute(
            "INSERT INTO images SELECT DISTINCT file, image, x'', NULL, NULL FROM objects "
            "WHERE file = ?1 AND image NOT IN (SELECT id FROM listed WHERE file = ?1) ORDER BY 2",
            [number],
        )
        contents.rows = range(first, self._next_row())
        return contents

    def _next_row(self) -> int:
        return int(self._database.execute("SELECT count(*) + 1 FROM images").fetchone()[0])

    def _parse(self, number: int, file: CocoFile, encoding: str) -> FileContents:
        run, categories = self._database.execute, Categories(file.path)
        run("DELETE FROM listed WHERE file = ?", [number])
        run("DELETE FROM objects WHERE file = ?", [number])
        counts = dict.fromkeys(("images", "annotations", "categories"), 0)
        contents, name = FileContents(categories), as_text(posixpath.basename(file.path))
        for key, item in list_items(file.path, encoding):
            if key not in counts:
                contents.unstored.add(name, entries.FILE_FIELDS.others({key: item}))
                continue
            counts[key] += 1
            if not isinstance(item, dict):
                raise DataError(f'{file.path}: item {counts[key]:,} of "{key}" isn\'t an object.')
            if key == "categories":
                categories.add(item)
            elif key == "images":
                contents.unstored.add(name, entries.IMAGE_FIELDS.others(item))
                size = map(float, entries.stated_size(item) or (0, 0))
                row = (
                    number,
                    entries.id_of(item.get("id")),
                    os.fsencode(entries.file_name(item)),
                    *size,
                )
                run("INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?)", row)
            else:
                categories.used.add(entries.id_of(item.get("category_id")))
                data = marshal.dumps(entries.essentials(item, self._outlines))
                image = entries.id_of(item.get("image_id"))
                run("INSERT INTO objects VALUES (?, ?, ?)", (number, image, data))
        if counts["annotations"] and not counts["categories"]:
            raise DataError(f'{file.path} has no "categories", so it describes no objects.')
        if counts["images"] and not counts["annotations"]:
            contents.warnings.append(f"{file.path} has images, but no annotations.")
        return contents

    def _place_images(self, number: int, file: CocoFile, warnings: list[str]) -> str:
        ask = self._database.execute
        count = ask("SELECT count(*) FROM listed WHERE file = ?", [number]).fetchone()[0]
        names = ask("SELECT name FROM listed WHERE file = ? AND name != x''", [number])
        step = max(1, count // _NAMES_TO_TRY)
        sample = [os.fsdecode(name) for (name,) in itertools.islice(names, 0, None, step)]
        folder, is_moved = shape.image_folder(file, sample, self._image_root)
        if is_moved:
            warnings.append(as_text(moved_warning(file.path, sample[0], folder)))
        rows = ask("SELECT * FROM listed WHERE file = ? ORDER BY rowid", [number])
        while lot := rows.fetchmany(_ROWS_AT_ONCE):
            placed = storage.overlapped(folder, partial(_placed, folder, is_moved), lot)
            self._database.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?)", placed)
        return folder


def _placed(folder: str, is_moved: bool, row: tuple[Any, ...]) -> tuple[Any, ...]:
    file, id_, name, *size = row
    location = shape.locate(folder, os.fsdecode(name), is_moved) if name else ""
    return file, id_, os.fsencode(location), *size
