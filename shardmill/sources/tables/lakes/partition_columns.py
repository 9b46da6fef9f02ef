"""Partition columns beside a file's own. Where both have a name, the file's values are stored."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from shardmill.config.tables import TableSettings
from shardmill.records.schema import Schema
from shardmill.sources.tables.columns import cell_texts
from shardmill.sources.tables.rows import Column, Rows


def with_partition(rows: Rows, partition: Mapping[str, Column]) -> Rows:
    added = {n: c for n, c in partition.items() if n not in rows.columns and n not in rows.arrays}
    return replace(rows, columns={**rows.columns, **added}, from_folders=frozenset(added))


@dataclass
class PartitionColumns:
    names: set[str] = field(default_factory=set)
    differing: dict[str, str] = field(default_factory=dict)  # A file that contradicts its folder.

    @classmethod
    def of(
        cls, rows: Rows, partition: Mapping[str, Column], file: str, settings: TableSettings
    ) -> "PartitionColumns":
        own = partition.keys() & rows.columns.keys() - rows.from_folders if len(rows) else ()
        differing = (
            name
            for name in own
            if _values(rows.columns[name], settings) != _values(partition[name], settings)
        )
        return cls(set(partition), dict.fromkeys(differing, file))

    def merge(self, other: "PartitionColumns") -> "PartitionColumns":
        self.names |= other.names
        for name, file in other.differing.items():
            self.differing[name] = min(file, self.differing.get(name, file))
        return self

    def marked(self, schema: Schema) -> Schema:
        names = self.names & schema.features.keys() - self.differing.keys()
        return schema.with_features(
            {name: replace(schema.features[name], is_partition=True) for name in names}
        )

    def warnings(self) -> Iterator[str]:
        for name, file in sorted(self.differing.items()):
            yield (
                f"{file} has a column {name!r} whose values differ from its folder's. "
                "The file's are stored."
            )


def _values(column: Column, settings: TableSettings) -> set[object]:
    cells = cell_texts(column, settings)
    if cells.type.num_fields:  # Lists, which no folder's name holds.
        return set()
    return {_as_value(text) for text in cells.unique().to_pylist()}


def _as_value(text: str | None) -> object:
    """Writers spell a value in a folder's name in their own ways: 01, 1.0, True."""
    with contextlib.suppress(ValueError):
        return repr(float(text or ""))
    return text.lower() if text in ("True", "False") else text or None
