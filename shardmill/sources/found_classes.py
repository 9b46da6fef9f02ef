"""The classes of arrays and shards that list none. Looked for only to choose among them."""

from dataclasses import dataclass, field

import pyarrow as pa

from shardmill.records.columns import as_texts, items_of
from shardmill.records.schema import Labels
from shardmill.steps.stored import matching_items

_MOST = 100_000


@dataclass
class FoundClasses:
    pairs: set[tuple[int | None, str | None]] = field(default_factory=set)  # Ids and names.

    @classmethod
    def of(cls, ids: pa.Array | None, names: pa.Array | None) -> "FoundClasses":
        """Each is a column of single values or of lists."""
        if ids is not None and names is not None:
            fit = matching_items(ids, names)
            ids, names = items_of(ids).filter(fit[0]), items_of(names).filter(fit[1])
        columns = {"id": ids, "name": names}
        table = pa.table({key: items_of(c) for key, c in columns.items() if c is not None})
        if not (table := table.drop_null()):
            return cls()
        if names is not None:
            texts = as_texts(table["name"].combine_chunks())
            table = table.drop_columns("name").append_column("name", texts)
        rows = table.group_by(table.column_names, use_threads=False).aggregate([]).to_pylist()
        return cls({(row.get("id"), row.get("name")) for row in rows if row.get("id", 0) >= 0})

    def merge(self, other: "FoundClasses") -> "FoundClasses":
        if len(self.pairs) <= _MOST:
            self.pairs |= other.pairs
        return self

    def labels(self) -> Labels:
        """An id with no name names itself. Empty unless ids and names go one to one."""
        if len(self.pairs) > _MOST:
            return ()
        if not (ids := {number for number, _ in self.pairs if number is not None}):
            return tuple(sorted(name for _, name in self.pairs if name))
        named = {(number, name) for number, name in self.pairs if number is not None and name}
        names = dict(named)
        if max(ids) >= _MOST or not len(named) == len(names) == len(set(names.values())):
            return ()
        return tuple(names.get(n, str(n)) if n in ids else None for n in range(max(ids) + 1))
