"""Labels that name no class, or another class than the record says."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from shardmill.messages import as_text, counted
from shardmill.records.binary import offsets_of
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Example, Finding, merge_evidence

_UNLABELLED = -1
_MOST_PAIRS = 5_000  # Beyond which others' labels are taken for a target, and not judged.
_EXAMPLES_PER_PAIR = 3
_STRAY_SHARE = 0.1  # Anything commoner is taken to be meant.
_FAR_RARITY = 5  # The smallest class over an id that lies far beyond the classes.
_MOST_BARE_CLASSES = 20  # Without images or names, more values than this may be a target's.


class _Pair(NamedTuple):
    split: str
    label: int
    name: str | None


@dataclass
class PairCounts:
    """The records of each pairing of an id and a name, until there are too many pairings."""

    limit: int
    found: dict[Any, Evidence] = field(default_factory=dict)
    too_many: bool = False

    def add(self, pair: Any, chunk: DecodedChunk, rows: list[int]) -> None:
        # Few examples, and without their paths, since nearly all will prove to be right.
        distinct = sorted(set(rows))
        first = distinct[:_EXAMPLES_PER_PAIR]
        places = ((int(chunk.numbers[row]), int(chunk.offsets[row])) for row in first)
        examples = [Example(chunk.shard.name, *at) for at in places]
        evidence = Evidence(len(rows), examples, [(distinct, None)])
        self.merge(PairCounts(self.limit, {pair: evidence}))

    def merge(self, other: "PairCounts") -> None:
        merge_evidence(self.found, other.found)
        for pair in other.found:
            del self.found[pair].examples[_EXAMPLES_PER_PAIR:]
        self.too_many |= other.too_many or len(self.found) > self.limit
        if self.too_many:
            self.found = {}


@dataclass
class InvalidLabel(Check):
    wrong: Evidence = field(default_factory=Evidence)  # By the manifest's classes.
    # A table can have a `class_name` of its own, which is told by its never agreeing.
    foreign_names: Evidence = field(default_factory=Evidence)
    names_agree: bool = False
    # By split. TFDS gives -1 to every record of a split whose labels are withheld.
    withheld: dict[str, Evidence] = field(default_factory=dict)
    # Without a list of classes, only the whole data set shows what is wrong.
    pairs: PairCounts = field(default_factory=lambda: PairCounts(_MOST_PAIRS))

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        if criteria.labels:
            self._compare(chunk, criteria.labels)
            return
        for pair, rows in _rows_by_pair(chunk, single=True):
            if self.pairs.too_many:
                break
            self.pairs.add(pair, chunk, rows)

    def _compare(self, chunk: DecodedChunk, labels: tuple[str | None, ...]) -> None:
        wrong: dict[int, str] = {}
        foreign: dict[int, str] = {}
        for (_, label, name), rows in _rows_by_pair(chunk):
            wanted = labels[label] if 0 <= label < len(labels) else None
            if label == -1 and name is None:
                evidence = chunk.evidence(sorted(set(rows)), "no class has the id -1")
                merge_evidence(self.withheld, {chunk.split: evidence})
            elif wanted is None:
                wrong |= dict.fromkeys(rows, f"no class has the id {label}")
            elif name == wanted:
                self.names_agree = True
            elif name is not None:
                detail = f"the id {label} is {wanted!r}, and the record says {name!r}"
                (wrong if name in labels else foreign).update(dict.fromkeys(rows, detail))
        foreign = {row: detail for row, detail in foreign.items() if row not in wrong}
        self.wrong.merge(chunk.evidence_of(wrong))
        self.foreign_names.merge(chunk.evidence_of(foreign))

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        wrong = Evidence().merge(self.wrong)
        for split, evidence in self.withheld.items():
            if split not in splits or evidence.count < splits[split]["records"] or split == "train":
                wrong.merge(evidence)
        if self.names_agree:
            wrong.merge(self.foreign_names)
        pairs = self.pairs.found
        counts = {pair: evidence.count for pair, evidence in pairs.items()}
        far = _far_ids(counts, criteria)
        near = {pair: count for pair, count in counts.items() if pair not in far}
        for pair, detail in (_misnamed(counts) | far | _stray_negatives(near, criteria)).items():
            wrong.merge(pairs[pair].with_detail(detail, criteria.roles.main))
        if wrong.count:
            yield wrong.finding(
                "invalid_label",
                f"In {counted(wrong.count, 'record')}, {criteria.roles.label!r} is no class's id, "
                "or not that of the class named beside it. An id out of range makes the loss fail "
                "or go NaN: correct the labels, and write the shards again.",
            )


def _rows_by_pair(chunk: DecodedChunk, single: bool = False) -> Iterator[tuple[_Pair, list[int]]]:
    """Each distinct id and name, with its rows. `single` leaves out records with several ids."""
    column = chunk.column(chunk.roles.label, "int64")
    if column is None:
        return
    rows, ids = pc.list_parent_indices(column).to_numpy(), column.flatten().to_numpy()
    starts, codes, names = offsets_of(column), np.full(len(ids), -1), []
    if (named := chunk.column(chunk.roles.class_name, "bytes")) is not None:
        encoded, name_starts = named.flatten().dictionary_encode(), offsets_of(named)
        names = [unicodedata.normalize("NFC", as_text(n)) for n in encoded.dictionary.to_pylist()]
        paired = (np.diff(starts) == np.diff(name_starts))[rows]
        shifts = (name_starts - name_starts[0]) - (starts - starts[0])
        codes[paired] = encoded.indices.to_numpy()[np.flatnonzero(paired) + shifts[rows[paired]]]
    order = np.lexsort((codes, ids))
    order = order[np.diff(starts)[rows[order]] == 1] if single else order
    rows, ids, codes = rows[order], ids[order], codes[order]
    cuts = (np.flatnonzero((ids[1:] != ids[:-1]) | (codes[1:] != codes[:-1])) + 1).tolist()
    for start, stop in zip([0, *cuts], [*cuts, len(ids)], strict=True) if len(ids) else ():
        name = names[codes[start]] if codes[start] >= 0 else None
        yield _Pair(chunk.split, int(ids[start]), name), rows[start:stop].tolist()


def _misnamed(counts: Mapping[_Pair, int]) -> dict[_Pair, str]:
    """Where ids and names otherwise go together, the pairs that go against both."""
    together: Counter[tuple[int, str]] = Counter()
    for (_, label, name), count in counts.items():
        if name is not None and label != _UNLABELLED:
            together[label, name] += count
    usual_names: dict[int, str] = {}
    usual_ids: dict[str, int] = {}
    for label, name in sorted(together, key=lambda pair: (-together[pair], pair)):
        usual_names.setdefault(label, name)
        usual_ids.setdefault(name, label)
    # Only one of the two may differ in sound data: ImageNet has two classes named "crane".
    odd = {(id, name) for id, name in together if usual_names[id] != name and usual_ids[name] != id}
    agreeing = sum(together[id, name] for id, name in usual_names.items() if usual_ids[name] == id)
    if together.total() - agreeing > _STRAY_SHARE * together.total():
        return {}
    return {
        pair: f"the id {pair.label} is {usual_names[pair.label]!r} elsewhere, not {pair.name!r}"
        for pair in counts
        if (pair.label, pair.name) in odd
    }


def _may_be_classes(distinct: int, criteria: Criteria) -> bool:
    has_few = distinct <= _MOST_BARE_CLASSES
    is_target = (criteria.roles.label or "").lower() == "target"
    return bool(criteria.roles.main or criteria.roles.class_name or has_few) and not is_target


def _far_ids(counts: Mapping[_Pair, int], criteria: Criteria) -> dict[_Pair, str]:
    """Rare ids far beyond an unbroken run of common ones. A tail that thins out is no such run."""
    records: Counter[int] = Counter()
    for pair, count in counts.items():
        records[pair.label] += count
    first = stop = 0 if 0 in records else 1
    while stop in records:
        stop += 1
    if stop - first < 2 or not _may_be_classes(stop - first, criteria):
        return {}
    beyond = [pair for pair in counts if pair.label >= stop]
    names = {None, *(pair.name for pair in counts if first <= pair.label < stop)}
    smallest = min(records[label] for label in range(first, stop))
    is_rare = _FAR_RARITY * sum(counts[pair] for pair in beyond) <= smallest
    if not is_rare or any(pair.label < 2 * stop for pair in beyond):
        return {}
    others = f"the other labels run from {first} to {stop - 1}"
    # An id with a name of its own is a class.
    return {pair: f"it is {pair.label}, and {others}" for pair in beyond if pair.name in names}


def _stray_negatives(counts: Mapping[_Pair, int], criteria: Criteria) -> dict[_Pair, str]:
    """One rare negative value, among what are plainly class ids."""
    labelled = {pair.split for pair in counts if pair.label != _UNLABELLED}
    counts = {pair: count for pair, count in counts.items() if pair.split in labelled}
    values = {pair.label for pair in counts}
    ids = {value for value in values if value >= 0}
    strays = [pair for pair in counts if pair.label < 0]
    are_classes = (
        len(ids) > 1
        and max(ids) <= len(ids)
        and values != {-1, 0, 1}
        and _may_be_classes(len(ids), criteria)
    )
    is_rare = sum(counts[pair] for pair in strays) <= _STRAY_SHARE * sum(counts.values())
    if not (are_classes and is_rare and len(values - ids) == 1):
        return {}
    others = f"the other labels run from {min(ids)} to {max(ids)}"
    return {pair: f"it is {pair.label}, and {others}" for pair in strays}
