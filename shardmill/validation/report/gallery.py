"""Which images stand for each class in the report. Only their places are kept, not their pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.messages import as_text
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.findings import Example

MOST_CLASSES = 30
IMAGES_PER_CLASS = 6
UNLABELLED_IMAGES = 24
# The chosen records are all in memory while the page is written.
MOST_BYTES = 64_000_000


class Group(NamedTuple):
    """A class. Groups sort by id, then by name, with the unlabelled images first."""

    labelled: bool = False
    id: int = 0
    name: str = ""

    @property
    def room(self) -> int:
        return IMAGES_PER_CLASS if self.labelled else UNLABELLED_IMAGES


class _Choice(NamedTuple):
    # Low record numbers win: they come from many shards, and are quick to reach in compressed ones.
    record: int
    shard: str
    size: int
    example: Example


@dataclass
class Gallery:
    _choices: dict[Group, list[_Choice]] = field(default_factory=dict)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        if not criteria.report:
            return
        rows: dict[Group, list[int]] = {}
        for row, group in _grouped_rows(chunk, criteria):
            if len(rows.setdefault(group, [])) < group.room:
                rows[group].append(row)
        groups = sorted(rows)[:MOST_CLASSES]
        self.merge(Gallery({g: [_choice(chunk, row) for row in rows[g]] for g in groups}))

    def merge(self, other: "Gallery") -> "Gallery":
        merged = {}
        for group in sorted(self._choices.keys() | other._choices.keys())[:MOST_CLASSES]:
            both = [*self._choices.get(group, ()), *other._choices.get(group, ())]
            merged[group] = sorted(both, key=lambda choice: choice[:2])[: group.room]
        self._choices = merged
        return self

    @property
    def groups(self) -> dict[Group, list[Example]]:
        """Where the records are large, every class gets a first image before any gets a second."""
        shown: dict[Group, list[Example]] = {}
        room = MOST_BYTES
        for place in range(UNLABELLED_IMAGES):
            for group, choices in self._choices.items():
                if place < len(choices) and choices[place].size <= room:
                    room -= choices[place].size
                    shown.setdefault(group, []).append(choices[place].example)
        return dict(sorted(shown.items()))

    @property
    def examples(self) -> list[Example]:
        return [example for examples in self.groups.values() for example in examples]


def _choice(chunk: DecodedChunk, row: int) -> _Choice:
    example = chunk.example(row, feature=chunk.roles.main)
    size = chunk.records[row].as_buffer().size
    return _Choice(example.record or 0, example.shard, size, example)


def _grouped_rows(chunk: DecodedChunk, criteria: Criteria) -> Iterator[tuple[int, Group]]:
    """Each row that has a sound image, with its class."""
    roles, labels = chunk.roles, criteria.labels
    images = chunk.column(roles.main, "bytes")
    if images is None:
        return
    broken = {p.row for p in chunk.pictures.get(roles.main or "", ()) if p.problem}
    broken |= {s.row for s in chunk.sounds.get(roles.main or "", ()) if s.problem}
    ids = _first_values(chunk.column(roles.label, "int64"))
    names = _first_values(chunk.column(roles.class_name, "bytes"))
    for row in np.flatnonzero(images.value_lengths().fill_null(0).to_numpy()).tolist():
        if row in broken:
            continue
        name = as_text(names[row]) if row in names else None
        if (label := ids.get(row)) is not None:
            stated = labels[label] if 0 <= label < len(labels) else None
            yield row, Group(True, label, stated or name or str(label))
        else:
            yield row, Group() if name is None else Group(True, 0, name)


def _first_values(column: pa.Array | None) -> dict[int, Any]:
    lists = [] if column is None else column.to_pylist()
    return {row: values[0] for row, values in enumerate(lists) if values}
