"""The partitions in which --where can hold for no row, so that their files needn't be opened."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.sources.tables.columns.natural import Moments
from shardmill.sources.tables.lakes.lake import Lake
from shardmill.sources.tables.rows import Column, Rows
from shardmill.sources.tables.sql_columns import SqlProfile
from shardmill.sources.tables.table_columns import TableProfile
from shardmill.sql.query import Query
from shardmill.steps.class_choice import chosen_by


@dataclass(frozen=True)
class Pruning:
    places: frozenset[str] = frozenset()  # Those that are skipped.
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # Of the keys that decided.
    # Of all the folders, so that a key's type in SQL doesn't depend on which are skipped.
    moments: Mapping[str, Moments] = field(default_factory=dict)

    @classmethod
    def of(cls, lake: Lake, query: Query | None, options: ConvertOptions) -> "Pruning":
        if not (query and query.where and (lake.types or lake.current)):
            return cls()
        cells = {place: lake.columns(place, 1, options) for place in sorted(lake.places)}
        keys = {key for own in cells.values() for key in own} - {*query.derive}
        if chosen_by(options):  # Classes are renamed before SQL sees them.
            keys -= {options.label_column}
        if not (test := query.where.loosened_to(keys)):
            return cls()
        # A file outside the partitions may have such a column of its own.
        cells = {place: own for place, own in cells.items() if own.keys() >= {*test.names}}
        if not cells:
            return cls()
        query = Query({}, test)
        try:
            columns = {key: _joined([own[key] for own in cells.values()]) for key in test.names}
            rows = Rows(columns, np.arange(1, len(cells) + 1))
            profile = TableProfile.of(rows, "the folders", options)
            found = SqlProfile.of(rows, profile, "the folders", query, options)
            sql = found.plan(profile, query, {}, options)
        except (UsageError, pa.ArrowInvalid):  # If the fault is real, the rows show it too.
            return cls()
        wanted = zip(cells, sql.apply(rows).is_wanted, strict=True)
        places = frozenset(place for place, is_wanted in wanted if not is_wanted)
        return cls(places, sql.types, found.moments) if places else cls()

    def check(self, differing: Mapping[str, str], types: Mapping[str, pa.DataType]) -> None:
        """Where a file's own column isn't what its folder says, a skipped file's may not be."""
        for key, kind in self.types.items():
            if key in differing or types.get(key, kind) not in (kind, pa.null()):
                copy = shlex.quote(f'own="{key}"')
                raise UsageError(
                    f"{differing.get(key, 'A file')} has a column {key!r} that differs from its "
                    "folder's in value or type, so --where can't skip folders by it. To test each "
                    f"row, pass --derive {copy}, and use own in --where."
                )


def _joined(cells: list[Column]) -> Column:
    return replace(cells[0], values=pa.concat_arrays([cell.values for cell in cells]))
