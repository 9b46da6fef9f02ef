"""Tables with a box on each row: filename, class, xmin, ymin, xmax, ymax."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size
from shardmill.messages import as_text, listed
from shardmill.records.annotations import AnnotatedImage, LabelledBox
from shardmill.sources.annotated.paired import BoxSource, Item, skip_warning
from shardmill.sources.annotated.pairs import is_picture, is_readable
from shardmill.sources.annotated.splits import moved_warning
from shardmill.sources.box_csv.box_rows import BoxRow, find_columns, read_rows
from shardmill.sources.box_csv.finding import holds_boxes, images_beside, may_hold_boxes
from shardmill.sources.box_csv.image_names import ImageIndex
from shardmill.sources.labels import Numbering
from shardmill.sources.roots import with_image_root
from shardmill.sources.split_names import split_named
from shardmill.sources.tables import split_column
from shardmill.storage.tree import File, Folder, Tree, is_within


class _Table(NamedTuple):
    name: str
    path: str
    split: str | None
    rows: list[BoxRow]


class _Content(NamedTuple):
    """What a table says about one image."""

    table: str
    boxes: tuple[tuple[Any, ...], ...]  # A class and four edges each, which pickle small.
    stated_size: Size | None
    in_fractions: bool
    is_added: bool  # By --from.
    unstored: tuple[str, ...]


@dataclass
class BoxCsv(BoxSource):
    tables: Tree  # SOURCE, while `tree` holds the images.

    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        return holds_boxes(tree, options)

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "BoxCsv":
        return cls(with_image_root(images_beside(tree), options), options, numbering, tree)

    def describe(self) -> str:
        return f"box-csv; images from {self.tree.roots['']}"

    def is_description(self, file: File) -> bool:
        return may_hold_boxes(self.tree, file) and is_readable(self.tree, file)

    def is_added(self, item: Item) -> bool:
        return item.split in self.tables.roots and bool(item.content.is_added)

    def items(self, files: Sequence[File], warnings: list[str]) -> Iterator[Item]:
        roots = tuple(map(Folder, self.tables.roots))
        listing = files if self.tables == self.tree else self.tables.walk_all(roots)
        candidates = [
            f for f in listing if f.key in self.tables.roots or may_hold_boxes(self.tables, f)
        ]
        included = [file for file in candidates if file.kind != "ignored"]
        if any(file.key not in self.tables.roots for file in included):
            # --include may choose tables, which then bring their images.
            candidates = included
            files = [replace(f, kind="file") if self._is_left_out(f) else f for f in files]
        tables = self._read_tables(candidates, warnings)
        index = ImageIndex(self.tree, filter(is_picture, files))
        owners: dict[File, _Table] = {}
        added = self.tables.roots
        for table in tables:
            split, in_fractions = table.split or "train", _are_fractions(table, warnings)
            is_added = split in added and is_within(table.path, added[split])
            by_name: dict[str, list[BoxRow]] = defaultdict(list)
            for row in table.rows:
                by_name[row.filename].append(row)
            by_image: dict[File, list[BoxRow]] = defaultdict(list)
            folder, unclaimed = posixpath.dirname(table.path), []
            is_moved = self._is_moved(table, list(filter(None, by_name)), index, warnings)
            for row in by_name.pop("", []):
                matches = (index.find(name, folder, table.split, is_moved) for name in row.mentions)
                images = [found[0] for found in matches if len(found) == 1]
                for image in images:
                    by_image[image].append(row)
                if not images:
                    unclaimed.append(str(row.line))
                    yield Item(None, None, split, _bad_row(table, row), table.name)
            if unclaimed:
                warnings.append(
                    f"{table.name}: no image can be told for the bad row on line "
                    f"{listed(unclaimed)}, so a stored image may lack a box."
                )
            for name, rows in by_name.items():
                found = index.find(name, folder, table.split, is_moved)
                if len(found) == 1:
                    by_image[found[0]] += rows
                else:
                    yield Item(None, None, split, self._unfound(table, rows[0], found), name)
            for image, rows in by_image.items():
                if (first := owners.setdefault(image, table)) is not table:
                    raise UsageError(
                        f"{first.name} and {table.name} both have boxes for {image.key}. Keep an "
                        "image's rows in one table, or leave a table out with --exclude."
                    )
                if image.kind != "ignored":
                    rows.sort(key=lambda row: row.line)
                    problem = next((_bad_row(table, row) for row in rows if row.problem), None)
                    boxes = tuple((r.box.class_name, *r.box.box) for r in rows if r.box)
                    unstored = tuple(name for row in rows for name in row.unstored)
                    content = _Content(
                        table.name, boxes, _size(rows), in_fractions, is_added, unstored
                    )
                    yield Item(image, None, split, problem, content=content)
        if storage.is_folder(self.tables.roots[""]):
            warnings += skip_warning((f for f in files if f not in owners), "that no row names")

    def with_boxes(self, image: AnnotatedImage, item: Item, warnings: list[str]) -> AnnotatedImage:
        name, rows, size, in_fractions, _, unstored = item.content
        boxes = tuple(LabelledBox(label, Box(*edges)) for label, *edges in rows)
        return replace(
            image,
            annotation=name,
            boxes=boxes,
            stated_size=size,
            in_fractions=in_fractions,
            unstored=unstored,
        )

    def _is_moved(
        self, table: _Table, names: Sequence[str], index: ImageIndex, warnings: list[str]
    ) -> bool:
        """Whether its images are found only by the ends of their paths."""
        folder = posixpath.dirname(table.path)
        as_written, by_end = (
            any(index.find(name, folder, table.split, is_moved) for name in names)
            for is_moved in (False, True)
        )
        if is_so := by_end and not as_written:
            warnings.append(moved_warning(table.name, names[0], self.tree.roots[""]))
        return is_so

    def _is_left_out(self, file: File) -> bool:
        """By --include alone."""
        return file.kind == "ignored" and is_readable(self.tree, file)

    def _read_tables(self, files: Iterable[File], warnings: list[str]) -> list[_Table]:
        tables = []
        for file in files:
            is_root = file.key in self.tables.roots
            if not (is_root or is_readable(self.tables, file)):
                continue
            path = self.tables.locate(file.key)
            name = as_text(posixpath.basename(path) if is_root else file.key)
            if columns := find_columns(path, self.options.table):
                rows = list(read_rows(path, columns, warnings))
                tables.append(_Table(name, path, self._split_of(file), rows))
            elif is_root:
                raise _no_boxes(path)
            else:
                warnings.append(f"Skipped {name}, which lacks the columns of boxes.")
        if not tables:
            raise _no_boxes(self.tables.roots[""])
        named = [t.name for t in tables if t.split and t.split not in self.tables.roots]
        if named and (other := next((table for table in tables if not table.split), None)):
            raise UsageError(
                f"Some tables are named like splits ({listed(named)}), and {other.name} isn't. "
                f"Leave it out with --exclude {shlex.quote(other.name)}, or pass it as SOURCE."
            )
        return tables

    def _split_of(self, file: File) -> str | None:
        if split := split_column.split_of(file, self.tables, self.options):
            return split
        if not file.key and (self.options.splits or self.options.from_):
            return None
        name = posixpath.basename(self.tables.locate(file.key)).partition(".")[0]
        return split_named(re.sub(r"(?i)[_-](annot\w*|b?box(es)?)\b.*", "", name))

    def _unfound(self, table: _Table, row: BoxRow, found: Sequence[File]) -> tuple[str, str]:
        place = f"{table.name}, line {row.line}"
        if found:
            return "ambiguous", as_text(f"{place}: it could be {listed(f.key for f in found)}")
        root = as_text(self.tree.roots[""])
        return "missing", f"{place}: there is no such image in {root}; see --image-root"


def _no_boxes(path: str) -> UsageError:
    return UsageError(
        f"{path}: found no header with filename, class, xmin, ymin, xmax and ymax. Add one, or "
        "rename the columns."
    )


def _bad_row(table: _Table, row: BoxRow) -> tuple[str, str]:
    return "bad_annotation", f"{table.name}, line {row.line}: {row.problem}"


def _size(rows: Sequence[BoxRow]) -> Size | None:
    """Not where the rows disagree, or where width and height are the box's own."""
    sizes = {row.size for row in rows}
    size = sizes.pop() if len(sizes) == 1 else None
    boxes = [row.box.box for row in rows if row.box]
    is_the_boxes = size and any(
        abs(b.right - b.left - size.width) <= 1 and abs(b.bottom - b.top - size.height) <= 1
        for b in boxes
    )
    return None if is_the_boxes else size


def _are_fractions(table: _Table, warnings: list[str]) -> bool:
    """No real table has all its boxes inside the first pixel or so."""
    largest = max((max(row.box.box) for row in table.rows if row.box), default=0)
    if is_so := 0 < largest <= 1.5:
        warnings.append(f"{table.name}: the boxes go from 0 to 1, so they are read as fractions.")
    return is_so
