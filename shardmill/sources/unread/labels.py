"""Which skipped files name the images, and whether labels are lost with them."""

import itertools
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.errors import ShardmillError
from shardmill.imaging.files import READ_FAULTS
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.records.hash_sample import MOST, is_among
from shardmill.records.hashing import Hashes
from shardmill.sources.annotated.pairs import head_of, is_picture, stem_of
from shardmill.sources.tables import columns, formats
from shardmill.sources.unread import kinds
from shardmill.sources.unread.sightings import Sightings, hash_names, placed_stem
from shardmill.storage.tree import File, Tree

_FILES_TO_READ = 12  # Of each extension.
_BYTES_TO_READ = 2**17  # From each end.
_LARGEST_TABLE = 2**28
_ROWS_TO_TRY = 200
_ENDINGS = (*IMAGE_EXTENSIONS, ".npy", ".npz")
_BETWEEN_CELLS = re.compile(r"[\"<>,;|\x00-\x1f]+")
_BETWEEN_WORDS = re.compile(r"[\s'=:()\[\]?]+")


@dataclass(frozen=True)
class Unread:
    """Skipped files of one extension, which are about the images."""

    files: Sequence[File]
    is_whole: bool  # Whether there can be no more of them.
    is_sidecar: bool  # Named after an image. Otherwise it lists them.
    loses_labels: bool
    format: str | None
    column: str | None = None  # Of a table, that names the images.


@dataclass
class Search:
    tree: Tree
    seen: Sightings
    is_unlabelled: bool  # Whether the format reads no annotation at all.
    read_elsewhere: Collection[str] = ()  # Paths that an option names.
    is_partial: bool = False  # Whether only some of the images were seen.

    def unread(self) -> Iterator[Unread]:
        for extension, sample in self.seen.by_extension() if len(self._stems) else ():
            files = [f for f in sample if self.tree.locate(f.key) not in self.read_elsewhere]
            files = [file for file in files if not kinds.is_note(file.key)]
            sidecars = [file for file in files if self._among([stem_of(file.key)], self._stems)]
            if sidecars:
                yield self._of_sidecars(sidecars, len(sample) == self.seen.counts[extension])
            others = [file for file in files if file not in sidecars and not is_picture(file)]
            lists = storage.overlapped(self.tree.roots[""], self._of_list, others[:_FILES_TO_READ])
            yield from filter(None, lists)

    @cached_property
    def _stems(self) -> Hashes:
        return self.seen.stems.values()

    @cached_property
    def _unlabelled(self) -> Hashes:
        return self._stems if self.is_unlabelled else self.seen.unlabelled.values()

    def _of_sidecars(self, files: list[File], is_whole: bool) -> Unread:
        def is_only_label(file: File) -> bool:
            name = placed_stem(self.tree, file.key)
            return self.is_unlabelled or bool(self._among([name], self._unlabelled))

        lost = (
            list(filter(is_only_label, files)) if kinds.may_hold_labels(files[0].extension) else []
        )
        files = sorted(lost or files, key=lambda file: file.key)
        format = kinds.format_of(files[0].key, head_of(self.tree, files[0]))
        return Unread(files, is_whole, True, bool(lost), format)

    def _of_list(self, file: File) -> Unread | None:
        head, tail = self._ends(file)
        if kinds.is_checksums(head):
            return None
        text = b"\n".join([head, tail]).replace(b"\0", b"").decode("utf-8", "surrogateescape")
        rows = [line.split() for line in text.splitlines()[:_ROWS_TO_TRY] if line.strip()]
        format = kinds.format_of(file.key, head)
        if table := self._column_of_images(file):
            column, named, says_more = table
        else:
            column, named = None, self._among(_file_names(text), self._stems)
            named = named or self._if_most([row[0] for row in rows if format is None])
            says_more = any(
                len(re.split(r"[\s,;]", " ".join(row))) > 1
                and not " ".join(row).lower().endswith(_ENDINGS)
                for row in rows[1:] or rows
            )
        if not named:
            return None
        is_many = len(named) >= min(3, len(self._stems))
        has_labels = bool(format) or (is_many and says_more)
        is_only_label = len(self._among(named, self._unlabelled)) > len(named) / 2
        is_lost = has_labels and is_only_label and kinds.may_hold_labels(file.extension)
        return Unread([file], True, False, is_lost, format, None if format else column)

    def _ends(self, file: File) -> tuple[bytes, bytes]:
        """JSON may name its images only after all their annotations."""
        path, rest = self.tree.locate(file.key), max(file.size - _BYTES_TO_READ, _BYTES_TO_READ)
        try:
            tail = storage.read(path, rest, _BYTES_TO_READ) if rest < file.size else b""
            return storage.read(path, 0, _BYTES_TO_READ), tail
        except READ_FAULTS:
            return b"", b""

    def _column_of_images(self, file: File) -> tuple[str, list[str], bool] | None:
        """The column, the stems in it, and whether the table has any other."""
        if formats.format_of(file.key) is None or file.size > _LARGEST_TABLE:
            return None
        path, settings = self.tree.locate(file.key), TableSettings()
        try:
            rows = next(formats.read(path, next(formats.pieces(path, settings)), settings))
        except (ShardmillError, StopIteration, FileNotFoundError, PermissionError):
            return None  # Such as a JSON file of settings.
        best = None
        for name, column in itertools.islice(rows.columns.items(), _ROWS_TO_TRY):
            try:
                cells = columns.cell_texts(column, settings)[:_ROWS_TO_TRY].drop_null().to_pylist()
            except ShardmillError:
                continue
            named = self._if_most(list(map(str, cells)))
            if len(named) > (len(best[1]) if best else 0):
                best = name, named, len(rows.columns) > 1
        return best

    def _if_most(self, cells: Sequence[str]) -> list[str]:
        """A bare id may equal an image's stem by chance, so a few among many count for nothing."""
        names = {posixpath.basename(cell.replace("\\", "/")) for cell in cells}
        named = self._among({*names, *map(stem_of, names)}, self._stems)
        is_partial = self.is_partial or len(self._stems) == MOST
        # Folders often name their images alike, so a file's name may repeat, but not an id.
        count = len(names) if all(name.lower().endswith(_ENDINGS) for name in names) else len(cells)
        is_enough = len(named) > count / 2 or (is_partial and len(named) > 2)
        return named if is_enough and len(named) >= min(3, len(self._stems)) else []

    def _among(self, names: Collection[str], hashes: Hashes) -> list[str]:
        return list(itertools.compress(names, is_among(hash_names(names), hashes)))


def _file_names(text: str) -> set[str]:
    """The stems of the images in any text, in which a space may or may not end a name."""
    names = set()
    for cell in _BETWEEN_CELLS.split(text):
        for word in (cell.strip(), cell.rpartition(" ")[0], *_BETWEEN_WORDS.split(cell)):
            if word.lower().endswith(_ENDINGS):
                names.add(stem_of(word.replace("\\", "/")))
    return names
