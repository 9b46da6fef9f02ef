"""The limits on a table's columns, which are known only as its rows and files add up."""

from collections.abc import Collection
from dataclasses import dataclass, field

from shardmill import limits
from shardmill.errors import DataError
from shardmill.messages import listed
from shardmill.sources.tables.rows import Rows


@dataclass
class Width:
    names: set[str] = field(default_factory=set)
    rows: int = 0
    values: int = 0
    widest: tuple[int, str] = (0, "")  # The most columns in one batch, and its file.

    @classmethod
    def of(cls, rows: Rows, kept: Collection[str], file: str) -> "Width":
        values = sum(len(rows) - rows.columns[name].values.null_count for name in kept)
        return cls(set(kept), len(rows), values, (len(kept), file))

    def merge(self, other: "Width") -> "Width":
        self.names |= other.names
        self.rows += other.rows
        self.values += other.values
        self.widest = max(self.widest, other.widest)
        return self

    def check(self) -> None:
        count, file = len(self.names), self.widest[1]
        try:
            limits.check_columns(count)
        except limits.TooManyColumns as error:
            raise DataError(f"{file}: {error}") from None
        if count > limits.SPARSE_COLUMNS and self.values * limits.SPARSE_CELLS < count * self.rows:
            raise DataError(
                f"{file}: the table is over the limit of {limits.SPARSE_COLUMNS:,} columns that "
                f"are nearly all empty ({listed(sorted(self.names), 3)}). If these names are "
                'data, save them as values: {"key": …, "value": …}.'
            )
