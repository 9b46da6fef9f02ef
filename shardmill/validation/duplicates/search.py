"""Finding the records of one partition that repeat or contradict an earlier one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardmill.records.hashing import reseed
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates.digests import NO_LABEL
from shardmill.validation.duplicates.fingerprints import EXACT, MOST_PARTITIONS, NEAR, Place
from shardmill.validation.duplicates.looks import BANDS
from shardmill.validation.duplicates.near import near_groups
from shardmill.validation.duplicates.spill import Rows, read_pieces, run_starts, write_spans
from shardmill.validation.duplicates.tally import COUNTED, CopyCounts, Duplicates
from shardmill.validation.findings import MOST_EXAMPLES, Example
from shardmill.validation.flags import write_flags

Indices = NDArray[np.intp]
_LARGEST_ID = 2**31  # A label beyond it is a hash.


def search_partition(partition: int, places: Iterable[Place], criteria: Criteria) -> Duplicates:
    # The training split comes first, so that it is the held-out records that count as leaked.
    ordered = sorted(places, key=lambda place: (not place.split.startswith("train"), place))
    split_numbers = {split: n for n, split in enumerate(dict.fromkeys(p.split for p in ordered))}
    splits = np.array([split_numbers[place.split] for place in ordered])
    is_near = partition >= MOST_PARTITIONS
    spans = [place.span for place in ordered]
    found = Duplicates()
    for rows, sources in read_pieces(criteria.scratch, spans, NEAR if is_near else EXACT):
        piece = _Piece(rows, sources, ordered, criteria)
        for code, later, earlier in _matches(rows, splits[sources], is_near):
            if len(later):
                found.merge(Duplicates({code: piece.tally(code, later, earlier)}))
    return found


def find_drops(places: Iterable[tuple[int, Place]], criteria: Criteria) -> list[str]:
    """Files of flags, with one row for each record to leave out so that no copies remain.

    Takes all that `write_fingerprints(..., named=True)` gave. A row's twin is what it repeats.
    """
    partitions: dict[int, list[Place]] = {}
    for partition, place in places:
        partitions.setdefault(partition, []).append(place)
    twins = {}
    for partition, some in sorted(partitions.items()):
        some.sort(key=lambda place: (place.split.startswith("train"), place))
        is_near, spans = partition >= MOST_PARTITIONS, [place.span for place in some]
        for rows, sources in read_pieces(criteria.scratch, spans, NEAR if is_near else EXACT):
            at = [(some[s].shard, int(n)) for s, n in zip(sources, rows["number"], strict=True)]
            _, later, earlier = next(_matches(rows, np.zeros(len(rows), np.intp), is_near))
            twins |= {at[one]: at[other] for one, other in zip(later, earlier, strict=True)}
    rows_of = zip(*((*one, *other) for one, other in twins.items()), strict=True)
    columns = dict(zip(("shard", "record", "twin_shard", "twin_record"), rows_of, strict=False))
    return [write_flags(criteria.scratch, len(twins), action="drop", **columns)] if twins else []


def _matches(rows: Rows, splits: Indices, is_near: bool) -> Iterator[tuple[str, Indices, Indices]]:
    """For each code: the rows at fault, and for each the earlier row that shows it."""
    groups = near_groups(rows).groups if is_near else np.ascontiguousarray(rows["key"])
    order = np.argsort(groups, kind="stable")
    groups, splits = groups[order], splits[order]
    first, first_in_split = order[run_starts(groups)], order[run_starts(groups, splits)]

    repeats = order != first_in_split
    if is_near:  # An exact copy is a `duplicate`, and not this as well.
        digests = rows["digest"][order]
        by_digest = np.lexsort((splits, digests, groups))
        starts = run_starts(groups[by_digest], digests[by_digest], splits[by_digest])
        repeats[by_digest[starts != np.arange(len(starts))]] = False
    elif repeats.any():  # A file may give several records, such as one for each caption.
        files, rests = rows["file"][order], rows["rest"][order]
        is_own = (files > 0) & (files == rows["file"][first_in_split])
        by_rest = np.lexsort((rests, splits, groups))
        starts = run_starts(groups[by_rest], splits[by_rest], rests[by_rest])
        is_own[by_rest[starts != np.arange(len(starts))]] = False
        repeats &= ~is_own
    yield "near_duplicate" if is_near else "duplicate", order[repeats], first_in_split[repeats]

    leaked = first != first_in_split
    yield "leakage", order[leaked], first[leaked]

    labels = rows["label"]
    has_label = labels[order] != NO_LABEL
    labelled = order[has_label]
    first_labelled = labelled[run_starts(groups[has_label])]
    differs = labels[labelled] != labels[first_labelled]
    yield "label_conflict", labelled[differs], first_labelled[differs]


@dataclass(frozen=True)
class _Piece:
    rows: Rows
    sources: Indices  # Each row's place.
    places: Sequence[Place]
    criteria: Criteria

    def tally(self, code: str, later: Indices, earlier: Indices) -> CopyCounts:
        shards = [place.shard for place in self.places]
        ranks = np.unique(shards, return_inverse=True)[1][self.sources[later]]
        numbers, copies = self.rows["number"][later], self.rows["copies"][later]
        # A record can be here once for each band.
        positions = ranks << 40 | numbers
        most = min(len(positions), BANDS * MOST_EXAMPLES) - 1
        near_top = np.flatnonzero(positions <= np.partition(positions, most)[most])
        examples = [self._example(code, later[at], earlier[at]) for at in near_top]
        if (
            not self.criteria.roles.image
        ):  # Then a record has one row in all, and can be counted now.
            return CopyCounts(int(copies.sum())).merge(CopyCounts(examples=examples))
        names = [xxhash.xxh3_64_intdigest(s.encode("utf-8", "backslashreplace")) for s in shards]
        counted = np.zeros(len(later), COUNTED)
        records = np.array(names, np.uint64)[self.sources[later]] + numbers.view(np.uint64)
        counted["key"], counted["copies"] = reseed(records, b"record"), copies
        spans = write_spans(self.criteria.scratch, [counted])
        return CopyCounts(uncounted=spans).merge(CopyCounts(examples=examples))

    def _example(self, code: str, row: int, twin: int) -> Example:
        detail = None
        if code == "leakage":
            detail = f"it is in {self.places[self.sources[twin]].split} too"
        elif code == "label_conflict":
            mine, its = self._label(row), self._label(twin)
            detail = f"it is {mine} here, and {its} there" if mine and its else "its label differs"
        return self._locate(row, detail, self._locate(twin))

    def _locate(self, row: int, detail: str | None = None, twin: Example | None = None) -> Example:
        found = self.rows[row]
        return Example(
            self.places[self.sources[row]].shard,
            int(found["number"]),
            int(found["offset"]),
            detail=detail,
            feature=self.criteria.roles.image if found["image"] else None,
            same_as=twin,
        )

    def _label(self, row: int) -> str | None:
        label, names = int(self.rows["label"][row]), self.criteria.labels
        if 0 <= label < len(names) and names[label]:
            return repr(names[label])
        return f"class {label}" if abs(label) < _LARGEST_ID else None
