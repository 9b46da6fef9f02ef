"""COCO files regrouped by image, in a temporary database, so that none has to fit in memory."""

import contextlib
import itertools
import marshal
import os
import posixpath
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from shardmill import storage
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.imaging.settings import Size
from shardmill.messages import as_text, counted
from shardmill.sources.annotated.fields import UnstoredFields
from shardmill.sources.annotated.splits import moved_warning
from shardmill.sources.coco import captions, entries, shape
from shardmill.sources.coco.categories import Categories
from shardmill.sources.coco.json_items import list_items, marked_encoding
from shardmill.sources.coco.shape import CocoFile
from shardmill.storage.text import detect_encoding

T = TypeVar("T")

_NAMES_TO_TRY = 50
_ROWS_AT_ONCE = 1000
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    CREATE TABLE listed (file, id, name, width, height, UNIQUE (file, id, name));
    CREATE TABLE objects (file, image, annotation, identity);
    CREATE TABLE poses (file, identity, points, PRIMARY KEY (file, identity));
    CREATE TABLE captions (file, image, text);
    CREATE TABLE images (file, id, location, width, height);
"""
# A file of captions may number the images in its own way, so they are matched by name.
_BESIDE = """
    DROP TABLE IF EXISTS named;
    DROP TABLE IF EXISTS said;
    CREATE TABLE named (id PRIMARY KEY, name);
    CREATE TABLE said (image, text);
    CREATE INDEX IF NOT EXISTS listed_by_name ON listed (file, name);
"""
_MATCHED = """
    SELECT said.image, text, CASE WHEN name IS NULL
        THEN (SELECT id FROM listed WHERE file = ?1 AND id = said.image)
        ELSE (SELECT id FROM listed WHERE file = ?1 AND listed.name = named.name) END AS own
    FROM said LEFT JOIN named ON named.id = said.image ORDER BY said.rowid
"""
_OBJECTS = """
    SELECT annotation, points FROM objects LEFT JOIN poses USING (file, identity)
    WHERE file = ? AND image = ? ORDER BY objects.rowid
"""
_UNMATCHED = """
    SELECT count(*) FROM
    (SELECT identity FROM poses WHERE file = ?1 EXCEPT SELECT identity FROM objects WHERE file = ?1)
"""
_INDEXES = """
    CREATE INDEX objects_by_image ON objects (file, image);
    CREATE INDEX captions_by_image ON captions (file, image);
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
    captions: list[bytes | None]  # None for one that is no text.


@dataclass
class FileContents:
    categories: Categories
    rows: range = range(0)
    folder: str = ""
    has_captions: bool = False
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
        annotations = [
            marshal.loads(data) | ({"keypoints": marshal.loads(points)} if points else {})
            for data, points in ask(_OBJECTS, [file, id_])
        ]
        query = "SELECT 1 FROM images WHERE file = ? AND id = ? AND rowid != ?"
        shares_id = bool(ask(query, [file, id_, row]).fetchone())
        query = "SELECT file, id FROM images WHERE location = ? AND rowid != ? ORDER BY rowid"
        rival = ask(query, [location, row]).fetchone() if location else None
        size = Size(int(width), int(height)) if width else None
        query = "SELECT text FROM captions WHERE file = ? AND image = ? ORDER BY rowid"
        texts = [text for (text,) in ask(query, [file, id_])]
        return IndexedImage(id_, os.fsdecode(location), size, annotations, shares_id, rival, texts)

    def _load(self, number: int, file: CocoFile) -> FileContents:
        contents, warnings = _decoded(file.path, partial(self._parse, number, file))
        contents.warnings += warnings
        for other, kind, add in (
            (file.captions, "captions", self._add_captions),
            (file.keypoints, "keypoints", self._add_keypoints),
        ):
            try:
                if other:
                    add(number, other.path, file, contents)
            except (DataError, UsageError, PermissionError) as error:  # The boxes don't need it.
                contents.warnings.append(f"{str(error).rstrip('.')}. Its {kind} aren't stored.")
        first = self._next_row()
        contents.folder = self._place_images(number, file, contents.warnings)
        self._database.execute(
            "INSERT INTO images SELECT DISTINCT file, image, x'', NULL, NULL FROM "
            "(SELECT file, image FROM objects UNION ALL SELECT file, image FROM captions) "
            "WHERE file = ?1 AND image NOT IN (SELECT id FROM listed WHERE file = ?1) ORDER BY 2",
            [number],
        )
        contents.rows = range(first, self._next_row())
        return contents

    def _add_captions(self, number: int, path: str, file: CocoFile, contents: FileContents) -> None:
        run = self._database.execute
        unstored, warnings = _decoded(path, partial(self._parse_captions, path))
        contents.unstored.merge(unstored)
        contents.warnings += warnings
        added = f"INSERT INTO captions SELECT ?1, own, text FROM ({_MATCHED}) WHERE own IS NOT NULL"
        contents.has_captions |= run(added, [number]).rowcount > 0
        left = f"SELECT count(*), min(image) FROM ({_MATCHED}) WHERE own IS NULL"
        count, image = run(left, [number]).fetchone()
        if count:
            contents.warnings.append(
                f"{path}: skipped {counted(count, 'caption')} of images that "
                f"{posixpath.basename(file.path)} doesn't list, such as the image id {image}."
            )

    def _parse_captions(self, path: str, encoding: str) -> UnstoredFields:
        run, unstored = self._database.execute, UnstoredFields()
        self._database.executescript(_BESIDE)
        name = as_text(posixpath.basename(path))
        for key, item in list_items(path, encoding):
            if key not in ("images", "annotations"):
                continue
            if not isinstance(item, dict):
                raise DataError(f'{path}: an item of "{key}" isn\'t an object.')
            if key == "images":
                row = entries.id_of(item.get("id")), os.fsencode(entries.file_name(item)) or None
                run("INSERT OR IGNORE INTO named VALUES (?, ?)", row)
                continue
            unstored.add(name, captions.FIELDS.others(item))
            if (text := captions.text_of(item.get("caption"))) is not None:
                run("INSERT INTO said VALUES (?, ?)", (entries.id_of(item.get("image_id")), text))
            elif "caption" in item:
                unstored.add(name, ["captions that aren't text"])
        return unstored

    def _add_keypoints(self, number: int, path: str, file: CocoFile, found: FileContents) -> None:
        try:
            names, warnings = _decoded(path, partial(self._parse_keypoints, number, path))
        except Exception:  # Those before the damage would lack their names.
            self._database.execute("DELETE FROM poses WHERE file = ?", [number])
            raise
        found.categories.keypoints |= names
        found.warnings += warnings
        if count := self._database.execute(_UNMATCHED, [number]).fetchone()[0]:
            found.warnings.append(
                f"{path}: skipped the keypoints of {counted(count, 'object')} that "
                f"{posixpath.basename(file.path)} doesn't have with the same ids and bbox. "
                "To store them, convert this file by itself."
            )

    def _parse_keypoints(self, number: int, path: str, encoding: str) -> dict[str, tuple[str, ...]]:
        run, categories = self._database.execute, Categories(path)
        run("DELETE FROM poses WHERE file = ?", [number])
        for key, item in list_items(path, encoding):
            if key in ("categories", "annotations") and not isinstance(item, dict):
                raise DataError(f'{path}: an item of "{key}" isn\'t an object.')
            if key == "categories":
                categories.add(item)
            elif key == "annotations" and item.get("keypoints"):
                row = number, entries.identity(item), marshal.dumps(item["keypoints"])
                run("INSERT OR IGNORE INTO poses VALUES (?, ?, ?)", row)
        return categories.keypoints

    def _next_row(self) -> int:
        return int(self._database.execute("SELECT count(*) + 1 FROM images").fetchone()[0])

    def _parse(self, number: int, file: CocoFile, encoding: str) -> FileContents:
        run, categories = self._database.execute, Categories(file.path)
        run("DELETE FROM listed WHERE file = ?", [number])
        run("DELETE FROM objects WHERE file = ?", [number])
        run("DELETE FROM captions WHERE file = ?", [number])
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
            elif captions.is_caption(item):
                contents.has_captions = True
                contents.unstored.add(name, captions.FIELDS.others(item))
                image, text = entries.id_of(item.get("image_id")), captions.text_of(item["caption"])
                run("INSERT INTO captions VALUES (?, ?, ?)", (number, image, text))
            else:
                categories.used.add(entries.id_of(item.get("category_id")))
                data = marshal.dumps(entries.essentials(item, self._outlines))
                image = entries.id_of(item.get("image_id"))
                identity = entries.identity(item) if file.keypoints else None
                run("INSERT INTO objects VALUES (?, ?, ?, ?)", (number, image, data, identity))
        if categories.used and not counts["categories"]:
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


def _decoded(path: str, parse: Callable[[str], T]) -> tuple[T, list[str]]:
    """What `parse` makes of the file, given its encoding, and any warning about that."""
    try:
        return parse(marked_encoding(path)), []
    except UnicodeDecodeError:  # Only now is it worth a pass to tell the encoding.
        encoding, warning = detect_encoding(path, None, remedy="Save it as UTF-8.")
    try:
        return parse(encoding), [warning] if warning else []
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 30) : error.end]
        raise DataError(
            f"{path}: the text isn't {encoding} at {near!r}. Save it as UTF-8."
        ) from None


def _placed(folder: str, is_moved: bool, row: tuple[Any, ...]) -> tuple[Any, ...]:
    file, id_, name, *size = row
    location = shape.locate(folder, os.fsdecode(name), is_moved) if name else ""
    return file, id_, os.fsencode(location), *size
