"""How many records each class has."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.statistics import top

_MOST_CLASSES = 100_000  # More are measurements or identifiers.
_MOST_UNNAMED = 100  # In data without images.
_LEAST_AGREEMENT = 0.9  # Below it, the names are another column, and not those of the ids.


@dataclass
class Classes(Accumulator):
    ids: Counter[int] = field(default_factory=Counter)
    names: Counter[bytes] = field(default_factory=Counter)  # Where there are no ids.
    pairs: Counter[tuple[int, bytes]] = field(default_factory=Counter)  # As records name their ids.
    too_many: bool = False

    @classmethod
    def of(cls, chunk: DecodedChunk, criteria: Criteria) -> "Classes":
        ids = chunk.column(criteria.roles.label, "int64")
        names = chunk.column(criteria.roles.class_name, "bytes")
        found = cls()
        if ids is not None:
            counts = _records_by_value(ids).items()
            found.ids.update({n: count for n, count in counts if _is_known(n, criteria)})
            if names is not None and not criteria.labels:
                found.pairs = _pairs(ids, names)
        elif names is not None and not criteria.roles.label:
            counts = _records_by_value(names).items()
            found.names.update({top.shortened(name): count for name, count in counts})
        return found

    def merge(self, other: Self) -> Self:
        super().merge(other)
        self.too_many |= max(len(self.ids), len(self.names), len(self.pairs)) > _MOST_CLASSES
        if self.too_many:
            self.ids, self.names, self.pairs = Counter(), Counter(), Counter()
        return self


def class_counts(splits: Mapping[str, Classes], criteria: Criteria) -> dict[str, dict[str, int]]:
    """By split and class name, for the splits that have labels."""
    if any(classes.too_many for classes in splits.values()):
        return {}
    ids = {n for classes in splits.values() for n in classes.ids}
    names = _names(sum((classes.pairs for classes in splits.values()), Counter()))
    names |= {n: name for n, name in enumerate(criteria.labels) if name is not None}
    if ids and not names and not _look_like_classes(ids, criteria):
        return {}
    texts = sum((classes.names for classes in splits.values()), Counter[bytes]())
    if len(texts) > max(_MOST_UNNAMED, texts.total() / 2):  # Captions or transcripts.
        return {}
    found: dict[str, dict[str, int]] = {}
    for split, classes in splits.items():
        counts: Counter[str] = Counter()
        for n, count in sorted(classes.ids.items()):
            counts[names.get(n, str(n))] += count
        for name, count in sorted(classes.names.items()):
            counts[top.spelled(name)] += count
        if counts:
            found[split] = dict(counts)
    return found


def _is_known(class_id: int, criteria: Criteria) -> bool:
    """An id outside the label map is no class. It is reported as an invalid label."""
    labels = criteria.labels
    return not labels or (0 <= class_id < len(labels) and labels[class_id] is not None)


def _look_like_classes(ids: Collection[int], criteria: Criteria) -> bool:
    """Class ids are few, and count up from 0 or 1. An age or a price doesn't."""
    if criteria.roles.main:
        return max(ids) < max(2 * len(ids), 1024)
    return len(ids) <= _MOST_UNNAMED and -1 <= min(ids) <= 1 and max(ids) < 2 * len(ids) + 8


def _names(pairs: Counter[tuple[int, bytes]]) -> dict[int, str]:
    """Each id's commonest name. Ids that share one, as ImageNet's two cranes do, stay apart."""
    usual: dict[int, bytes] = {}
    for n, name in sorted(pairs, key=lambda pair: (-pairs[pair], pair)):
        usual.setdefault(n, name)
    if sum(pairs[pair] for pair in usual.items()) < _LEAST_AGREEMENT * pairs.total():
        return {}
    names: dict[int, str] = {}
    owners: dict[bytes, int] = {}
    for n in sorted(filter(usual.get, usual), key=lambda n: (n < 0, n)):
        name = usual[n]
        names[n] = top.spelled(name) + ("" if owners.setdefault(name, n) == n else f" (id {n})")
    return names


def _records_by_value(lists: pa.Array) -> dict[Any, int]:
    """A record that repeats a label counts once."""
    encoded = lists.flatten().dictionary_encode()
    codes, size = encoded.indices.to_numpy(), len(encoded.dictionary)
    rows = pc.list_parent_indices(lists).to_numpy()
    if (rows[1:] == rows[:-1]).any():
        codes = np.unique(rows * size + codes) % size
    counts = np.bincount(codes, minlength=size).tolist()
    return dict(zip(encoded.dictionary.to_pylist(), counts, strict=True))


def _pairs(ids: pa.Array, names: pa.Array) -> Counter[tuple[int, bytes]]:
    aligned = pc.equal(pc.list_value_length(ids), pc.list_value_length(names))
    both = (lists.filter(aligned).flatten().to_pylist() for lists in (ids, names))
    pairs: Counter[tuple[int, bytes]] = Counter()
    for (n, name), count in Counter(zip(*both, strict=True)).items():
        pairs[n, top.shortened(name)] += count
    return pairs
