"""Which of a folder's files are data, and the columns that their places give them."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.config.tables import Declared
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.messages import as_text
from shardmill.records.arrow_types import plain_scalars
from shardmill.sources.tables.lakes import delta, hive
from shardmill.sources.tables.rows import Column
from shardmill.sources.tables.table_columns import declared
from shardmill.storage.lakes import DELTA_LOG, is_delta
from shardmill.storage.tree import File, Folder, Tree, is_within

_SPARK_NAMES = {"_temporary", "_SUCCESS", "_spark_metadata", "_metadata", "_common_metadata"}
_LOG_FILE = re.compile(r"(.+)/(?:_delta_log|\.hoodie|metadata(?=/.*\.metadata\.json$))/[^/]+")


@dataclass
class Lake:
    """An ordinary folder of tables is one with nothing in it."""

    types: dict[str, pa.DataType] = field(default_factory=dict)  # Of the folders' keys.
    has_spark_names: bool = False
    deltas: list[str] = field(default_factory=list)  # The folders of Delta tables.
    current: dict[str, delta.Partition] = field(default_factory=dict)  # Their files.
    roots: frozenset[str] = frozenset()  # As in a Tree.
    places: set[str] = field(default_factory=set)  # Each `place_of` a data file.

    @classmethod
    def find(cls, tree: Tree, is_data: Callable[[File], bool], has_images: bool) -> "Lake":
        """Lists the folders before the run, since --where needs the types to skip any."""
        lake, unseen = cls(roots=frozenset(tree.roots)), set[str]()
        waiting = [Folder(key) for key, path in tree.roots.items() if storage.is_folder(path)]
        found: list[File] = []
        while waiting:
            folders, waiting = waiting, []
            each = storage.overlapped(tree.roots[""], tree.look_in, folders)
            for folder, (children, listing) in zip(folders, each, strict=True):
                files = list(listing)
                keys = [child.key for child in children] + [file.key for file in files]
                names = set(map(posixpath.basename, keys))
                lake.has_spark_names |= not names.isdisjoint(_SPARK_NAMES)
                unseen |= lake._add_table(tree, folder, names)
                unseen -= {file.key for file in files}
                found += (f for f in files if f.key in lake.current or is_data(f))
                waiting += (c for c in children if lake._may_hold_tables(c.key, tree, has_images))
        if missing := sorted(filter(tree.wants, unseen)):
            raise DataError(
                f"{tree.locate(missing[0])} is part of a Delta table's current version, but isn't "
                "there. Copy the whole table again."
            )
        shown = (f for f in found if f.key in lake.current or not hive.is_hidden(f.key))
        lake.places = {lake.place_of(file) for file in shown if not lake.is_outdated(file)}
        lake.types = hive.types_of(lake.places - lake.current.keys())
        return lake

    def _add_table(self, tree: Tree, folder: Folder, names: set[str]) -> set[str]:
        """Gives the files of the Delta table that the folder is, or is a partition of."""
        path = top = tree.locate(folder.key).rstrip("/")
        is_root = folder.key in tree.roots  # A glob may hide some of its names.
        while is_root and hive.is_partition(posixpath.basename(top)):
            top = posixpath.dirname(top)
        if not is_delta(top, None if is_root or tree.pattern is not None else names):
            return set()
        files = {}
        for name, partition in delta.current_files(top).items():
            if name.startswith("/") or ":/" in name:
                raise UsageError(
                    f"{top} is a shallow clone of a Delta table: it names {name}. "
                    "Convert the table that holds the files."
                )
            if is_within(place := storage.join(top, name), path):
                files[posixpath.join(folder.key, place[len(path) + 1 :])] = partition
        self.deltas.append(folder.key)
        self.current |= files
        return set(files)

    def _may_hold_tables(self, key: str, tree: Tree, has_images: bool) -> bool:
        if self._is_in_delta(key):
            return posixpath.basename(key) != DELTA_LOG
        if tree.is_ignored(key) or "_temporary" in key.split("/"):
            return False
        # Folders of images can be huge, and the workers list those between them.
        return not has_images or any(map(hive.is_partition, key.split("/")))

    def _is_in_delta(self, key: str) -> bool:
        is_in_source = key.partition("/")[0] not in self.roots - {""}
        return any(is_within(key, folder) if folder else is_in_source for folder in self.deltas)

    def is_outdated(self, file: File) -> bool:
        """In a Delta table's folder, but not in its current version."""
        return file.key not in self.current and self._is_in_delta(file.key)

    def hides(self, file: File) -> bool:
        is_lake = self.has_spark_names or self.types or self.deltas or "/_temporary/" in file.key
        return bool(is_lake) and file.key not in self.current and hive.is_hidden(file.key)

    def check_was_seen(self, file: File, tree: Tree) -> None:
        """`find` stays out of folders that may hold images, and a table may lie in one."""
        log = _LOG_FILE.fullmatch(file.key)
        if log and not (self._is_in_delta(file.key) or tree.is_ignored(log[1])):
            raise UsageError(
                f"{tree.locate(log[1])} is a Delta, Iceberg or Hudi table. Pass that folder as "
                "SOURCE, and the images' folder as --image-root."
            )

    def place_of(self, file: File) -> str:
        """What decides its partition: the folder, or in a Delta table the file's own entry."""
        return file.key if file.key in self.current else posixpath.dirname(file.key)

    def columns(self, place: str, count: int, options: ConvertOptions) -> dict[str, Column]:
        return {
            name: replace(cell, values=pa.repeat(cell.values[0], count))
            for name, cell in self._cells(place, options)
        }

    def _cells(self, place: str, options: ConvertOptions) -> Iterator[tuple[str, Column]]:
        if place in self.current:
            for name, value in self.current[place].items():
                yield name, Column(plain_scalars(pa.repeat(value, 1)))
            return
        for name, text in hive.texts_in(place).items():
            cell = pa.array([text], pa.string())
            if (kind := declared(name, options)) and kind.kind != "skip":
                yield name, Column(cell, is_untyped=True)  # As written, so that 01 can stay 01.
                continue
            was_text = (options.usual_columns or {}).get(name) == Declared("text")  # With --like.
            wanted = pa.string() if was_text else self.types.get(name, pa.string())
            try:
                yield name, Column(plain_scalars(cell.cast(wanted)))
            except pa.ArrowInvalid:
                raise SurroundingsError(
                    f"{as_text(place)} appeared during the run, and changes the type of {name!r}. "
                    "Run again once nothing is writing to the source."
                ) from None
