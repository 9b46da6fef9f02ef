"""New source files, each judged by itself, since a long history would hide one bad day."""

import os
import posixpath
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shardmill.config.values import split_order
from shardmill.messages import as_text, counted, listed
from shardmill.records.batch import rows_by_value
from shardmill.records.hash_sample import HashSample
from shardmill.records.hashing import hash_each
from shardmill.records.partitions import Piece, keys_in, partition_of, pattern_of
from shardmill.shards.model import Chunk, ShardFile
from shardmill.validation.checks.baseline_file import baseline_splits
from shardmill.validation.checks.drift import drifted
from shardmill.validation.criteria import Criteria
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Change, Finding
from shardmill.validation.statistics import Statistics
from shardmill.validation.summary import decode_chunk, summarize_in_helper
from shardmill.workers import helpers

_MOST_IN_FULL = 10  # Of the drifted files. The rest are only named.
_LEAST_SHARE = 0.2  # Of the usual size: above a tenth and its noise, and below a quiet Sunday.
_LEAST_PEERS = 4  # Partitions, before any size is usual.
_LEAST_USUAL = 20  # Rows. Fewer vary that much by chance.
_ADVICE = "Mend it at the source, or if it is meant, publish it once without --fail-on drift."

IsNew = Callable[[int], bool]  # Of a file's digest.

_baseline = lru_cache(maxsize=1)(baseline_splits)


class _File(NamedTuple):
    digest: int
    split: str  # The first that it has records in.


@dataclass
class Verdicts:
    """They merge in any order, and hold figures for only a few files."""

    files: dict[str, _File] = field(default_factory=dict)  # Of tables, where they gave records.
    drifted: set[str] = field(default_factory=set)
    in_full: dict[str, list[Change]] = field(default_factory=dict)

    def merge(self, other: "Verdicts") -> "Verdicts":
        self.files |= other.files
        self.drifted |= other.drifted
        self.in_full = dict(sorted((self.in_full | other.in_full).items())[:_MOST_IN_FULL])
        return self

    def seen(self, file_rows: Mapping[str, int]) -> HashSample:
        sample = HashSample()
        sample.add(np.array(list(self._digests(file_rows).values()), np.uint64))
        return sample

    def findings(self, file_rows: Mapping[str, int], is_new: IsNew) -> tuple[Finding, ...]:
        found = []
        if changes := [change for own in self.in_full.values() for change in own]:
            told = [
                f"In {place}: {listed((f'{c.feature!r} {c.how}' for c in own), 10)}."
                for place, own in self.in_full.items()
            ]
            if rest := sorted(self.drifted - self.in_full.keys()):
                told.append(f"Also in {listed(rest, 50)}.")
            message = f"New data drifted from the baseline. {' '.join(told)} {_ADVICE}"
            found.append(Finding("drift", len(changes), message, changes=tuple(changes)))
        if small := list(self._too_small(file_rows, is_new)):
            message = f"New data is missing: {listed(small, 20)}. {_ADVICE}"
            found.append(Finding("drift", len(small), message))
        return tuple(found)

    def _digests(self, file_rows: Mapping[str, int]) -> dict[str, int]:
        """An empty file has no content to be known by, so its name must do."""
        empty = [name for name, rows in file_rows.items() if not rows]
        digests = dict(zip(empty, hash_each(map(os.fsencode, empty)).tolist(), strict=True))
        return digests | {name: file.digest for name, file in self.files.items()}

    def _too_small(self, file_rows: Mapping[str, int], is_new: IsNew) -> Iterator[str]:
        """By the rows that were read, since --where or --sample may leave few on purpose."""
        sizes = Counter[str]()
        for name, rows in file_rows.items():
            sizes[partition_of(name)] += rows
        digests = self._digests(file_rows)
        old = {partition_of(name) for name, digest in digests.items() if not is_new(digest)}
        splits = {partition_of(name): file.split for name, file in sorted(self.files.items())}
        usual = _usual_sizes(sizes, splits)
        for name in sorted(set(map(partition_of, digests)) - old):
            if name in sizes and not sizes[name]:
                yield f"{as_text(name)} is empty"
            elif usual.get(name, 0) >= _LEAST_USUAL and sizes[name] < _LEAST_SHARE * usual[name]:
                has = counted(sizes[name], "row")
                yield f"{as_text(name)} has {has} where {usual[name]:,} are usual"


def _usual_sizes(sizes: Mapping[str, int], splits: Mapping[str, str]) -> dict[str, int]:
    """The median of those named alike, or else of the split's: a test file is small by design."""

    def peers_of(name: str) -> list[tuple[str, str]]:
        alike = [("name", pattern_of(name))]
        # One country may well have a tenth of another's rows.
        return alike if keys_in(name) else [*alike, ("split", splits.get(name, ""))]

    groups = defaultdict(list)
    for name in filter(sizes.get, sizes):
        for peers in peers_of(name):
            groups[peers].append(sizes[name])
    medians = {p: statistics.median_high(n) for p, n in groups.items() if len(n) >= _LEAST_PEERS}
    return {name: next((medians[p] for p in peers_of(name) if p in medians), 0) for name in sizes}


def judge(pieces: Iterable[Piece], is_new: IsNew, criteria: Criteria) -> Verdicts:
    """Takes the pieces of one partition, or those of all the new images."""
    by_file = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: piece.first):
        by_file[piece.file].append(piece)
    verdicts, new = Verdicts(), list[Piece]()
    for name, own in by_file.items():
        digest = sum(piece.digest for piece in own) % 2**64
        if name is not None:
            split = min((split for piece in own for split in piece.splits), key=split_order)
            verdicts.files[name] = _File(digest, split)
        if name is None or is_new(digest):
            new += (piece for piece in own if piece.path)
    assert criteria.baseline and criteria.manifest
    records = sum(piece.records for piece in new)
    if records in (0, criteria.manifest.records):  # The whole data set is compared anyway.
        return verdicts
    splits, baseline = _figures(new, criteria), _baseline(criteria.baseline)
    # A test file may lack the labels that the training files have.
    baseline = {n: s for n, s in baseline.items() if n in splits and s["records"]} or baseline
    # A partition has one value of its key, whatever the baseline has.
    ignored = criteria.ignore_drift | keys_in(new[0].file or "")
    if changes := drifted(baseline, splits, replace(criteria, ignore_drift=ignored)):
        place = as_text(_place(new, records))
        verdicts.drifted.add(place)
        verdicts.in_full[place] = [replace(change, place=place) for change in changes]
    return verdicts


def _place(pieces: list[Piece], records: int) -> str:
    if file := pieces[0].file:
        return file if all(piece.file == file for piece in pieces) else partition_of(file)
    folders = sorted({folder for piece in pieces for folder in piece.folders})
    named = (posixpath.join(folder, "") or "the source's folder" for folder in folders)
    return f"the {counted(records, 'new record')} in {listed(named, 5) or 'the source'}"


def _figures(pieces: list[Piece], criteria: Criteria) -> Splits:
    total, light = Statistics(), replace(criteria, baseline=None, schema=None)
    for piece in pieces:
        splits, examples = piece.read()
        for split, rows in rows_by_value(splits):
            name = piece.file or min(piece.folders, default="")
            chunk = Chunk(ShardFile(name, name, split, 0), examples.take(rows), rows, rows)
            try:
                total.merge(helpers.call(_measure, chunk, light))
            except helpers.HelperCrashed:  # This way finds the image that is to blame.
                total.merge(summarize_in_helper(chunk, light)[0].statistics)
    return {name: split for name, split in total.figures(criteria).items() if split["records"]}


def _measure(chunk: Chunk, criteria: Criteria) -> Statistics:
    found = Statistics()
    found.observe(decode_chunk(chunk, criteria), criteria)
    return found
