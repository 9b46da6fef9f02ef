"""The source of every `record_format`: a table whose rows come from the format's own function."""

import contextlib
import gzip
import inspect
import io
import itertools
import posixpath
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from shardmill import storage
from shardmill.config.convert import ConvertOptions, registry
from shardmill.config.option import flag_for
from shardmill.errors import DataError, ShardmillError, UsageError
from shardmill.formats import Reject
from shardmill.records.plan import Plan
from shardmill.records.schema import IMAGE_DATA, Schema
from shardmill.sources import digests
from shardmill.sources.base import Survey, Unit
from shardmill.sources.labels import Numbering
from shardmill.sources.memory.rows import from_records
from shardmill.sources.tables.formats.batches import BATCH_ROWS
from shardmill.sources.tables.image_column import ImageFinder
from shardmill.sources.tables.rows import BadRow, Rows
from shardmill.sources.tables.source import Table
from shardmill.sources.tables.table_columns import TableProfile, TableTypes
from shardmill.storage.text import detect_encoding, is_gzip
from shardmill.storage.tree import File, Folder, Tree

# A record's keys that have a meaning, and the options that give it to a table's column.
_ROLES = {"class_name": "label_column", "split": "split_column", "image": "image_column"}
_ANNOTATIONS = {"boxes", "box_class_name", "mask", "instance_masks"}
_FILES_TO_TRY = 50


@dataclass
class RecordFiles(Table):
    """It holds only the format's name: a worker finds the function in its own installation."""

    @classmethod
    def complete(cls, tree: Tree, options: ConvertOptions) -> ConvertOptions:
        source, keys = cls(tree, options, Numbering(), None), set[str]()
        files = (file for key in tree.roots for file in tree.walk(Folder(key)))
        for file in itertools.islice(filter(source._is_data, files), _FILES_TO_TRY):
            keys.update(source._partition(file, 1))
            records = source._records(file, [])
            keys.update(next((r for r in records if not isinstance(r, Reject)), ()))
        roles: dict[str, Any] = {
            option: getattr(options, option) or key for key, option in _ROLES.items() if key in keys
        }
        return replace(options, **roles)

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> Table:
        if options.given("images") and not options.image_column:
            flag = flag_for(options.given("images")[0])
            raise UsageError(f"{flag} needs images, and these {options.format} records have none.")
        source = super().open(tree, options, numbering)
        source.images = source.images and _RecordImages(**vars(source.images))
        return source

    def describe(self) -> str:
        return str(self.options.format)

    def plan(self, survey: Survey) -> Plan:
        names = survey.details.get("columns", TableProfile()).names
        if self.images and (unread := sorted(names & _ANNOTATIONS)):
            raise UsageError(
                f"These records have {unread[0]!r}, which wouldn't follow their images: the format "
                f"{self.options.format} can't give boxes or masks. Store it under another name."
            )
        for key, option in _ROLES.items():
            if key in names and not getattr(self.options, option):
                raise UsageError(f"Only later records have {key!r}. Pass {flag_for(option)} {key}.")
        return super().plan(survey)

    def digest_beside_units(self) -> int:
        """A rerun must notice that the format's code has changed."""
        read, _ = registry().formats[self.describe()].reader
        code = getattr(inspect.getmodule(getattr(read, "func", read)), "__file__", None)
        own = digests.of_value(self.describe()) + (digests.of_path(code) if code else 0)
        return super().digest_beside_units() + own

    def _is_named(self, file: File) -> bool:
        return registry().formats[self.describe()].is_named(posixpath.basename(file.key))

    def _pieces(self, file: File) -> Iterator[Any]:
        return iter([None])

    def _rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file in unit.files:
            warnings: list[str] = []
            numbered = enumerate(self._records(file, warnings), 1)
            for first in numbered:
                lot = itertools.chain([first], itertools.islice(numbered, BATCH_ROWS - 1))
                for rows in _as_rows(lot, self.options.image_column):
                    yield file, replace(rows, warnings=tuple(warnings))

    def _records(self, file: File, warnings: list[str]) -> Iterator[Mapping[str, Any] | Reject]:
        name, path, count = self.describe(), self.tree.locate(file.key), 0
        read, is_binary = registry().formats[name].reader
        with storage.naming(path), contextlib.ExitStack() as stack:
            stream: IO[Any] | gzip.GzipFile = stack.enter_context(storage.open_file(path))
            stream = gzip.GzipFile(fileobj=stream) if is_gzip(path) else stream
            if not is_binary:
                encoding, warning = detect_encoding(path, self.options.encoding)
                warnings += [warning] if warning else []
                stream = io.TextIOWrapper(stream, encoding)
            try:
                for record in read(stream, **self.options.format_options):
                    if not isinstance(record, Mapping | Reject):
                        kind = type(record).__name__
                        raise DataError(f"{path}: the format {name} gave a {kind}, not a dict.")
                    yield record
                    count += 1
            except (ShardmillError, MemoryError):
                raise
            except Exception as error:
                if isinstance(error, OSError) and error.errno:  # The disk's or the network's fault.
                    raise
                frame = traceback.extract_tb(error.__traceback__)[-1]
                raise DataError(
                    f"{path}: the format {name} failed at record {count + 1:,}. "
                    f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
                ) from error


class _RecordImages(ImageFinder):
    def schema(self, schema: Schema, types: TableTypes) -> Schema:
        """A record that holds its image may also say where that came from."""
        others = {name: feature for name, feature in schema.features.items() if name != "path"}
        found = super().schema(replace(schema, features=others), types)
        if "path" in schema.features and found.features["image"] == IMAGE_DATA:
            return found.with_features({"path": schema.features["path"]})
        return super().schema(schema, types)


def _as_rows(
    numbered: Iterator[tuple[int, Mapping[str, Any] | Reject]], image_column: str | None
) -> Iterator[Rows]:
    lines: list[int] = []
    bad: list[BadRow] = []

    def good() -> Iterator[Mapping[str, Any]]:
        for number, record in numbered:
            if isinstance(record, Reject):
                bad.append(BadRow(record.line or number, record.reason, str(record.message)))
            else:
                lines.append(number)
                yield record

    for rows in from_records(good(), image_column):
        yield replace(rows, lines=np.array(lines, np.int64)[rows.lines - 1])
    if bad:
        yield Rows({}, np.array([], np.int64), bad)
