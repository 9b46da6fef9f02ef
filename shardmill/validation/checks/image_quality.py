"""Each image's measures wait in a working file, until the whole set shows what is usual."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill import storage
from shardmill.messages import counted
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import MOST_EXAMPLES, Example, Finding
from shardmill.validation.flags import write_flags
from shardmill.validation.quality import limits
from shardmill.validation.quality.limits import RULES, Rule
from shardmill.validation.quality.measures import Measures
from shardmill.validation.working_files import read_batch, write_batch

_ROWS = pa.schema(
    {"shard": pa.string(), "record": pa.int64(), "offset": pa.int64(), "id": pa.string()}
    | {"height": pa.int64(), "width": pa.int64()}
    | {rule.measure: pa.float64() for rule in RULES}
)
_FLAGS_PER_FILE = 20_000
_MESSAGES = {
    "blank": "one flat colour",
    "dark": "much darker than the rest",
    "overexposed": "much closer to white than the rest",
    "blurry": "much blurrier than the rest",
    "odd_size": "much smaller or larger than the rest",
}
_ADVICE = "Review them in the report, and drop the bad ones with convert --fixes."

_Row = dict[str, Any]


@dataclass
class ImageQuality(Check):
    files: set[str] = field(default_factory=set)  # One for each chunk.
    histograms: dict[str, Counter[int]] = field(default_factory=dict)  # By measure.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        if (rows := _rows_of(chunk)) is None:
            return
        self.files.add(write_batch(criteria.scratch, "quality", rows))
        # However many frames are blank, they say nothing of how the others should look.
        shown = rows[limits.BLANK.measure].to_numpy() >= limits.BLANK.floor
        for rule in RULES:
            counts = limits.histogram(rows[rule.measure].to_numpy()[shown])
            self.histograms.setdefault(rule.measure, Counter()).update(counts)

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if not self.files:
            return
        counts = {rule: self.histograms[rule.measure] for rule in RULES}
        under = {rule: limits.limit(rule, counts[rule]) for rule in RULES}
        usual = {rule: limits.quantile(own, 0.5) for rule, own in counts.items() if own}
        notices = {code: _Notice(code, criteria) for code in _MESSAGES}
        read = partial(read_batch, schema=_ROWS)
        for rows in storage.overlapped(criteria.scratch, read, self.files):
            for rule, row in _unusual(rows, under):
                row["score"] = 1 - row[rule.measure] / under[rule] / 2
                row["detail"] = _detail(rule, row, usual)
                notices[rule.code].add(row)
        yield from (notice.finding() for notice in notices.values() if notice.count)


@dataclass
class _Notice:
    code: str
    criteria: Criteria
    count: int = 0
    waiting: list[_Row] = field(default_factory=list)
    worst: list[_Row] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    def add(self, row: _Row) -> None:
        if len(self.waiting) == _FLAGS_PER_FILE:
            self._flush()
        self.count += 1
        self.waiting.append(row)

    def finding(self) -> Finding:
        self._flush()
        feature = self.criteria.roles.image
        examples = tuple(
            Example(row["shard"], row["record"], row["offset"], None, row["detail"], feature)
            for row in self.worst
        )
        subject = counted(self.count, "image is", "images are")
        message = f"{subject} {_MESSAGES[self.code]}. {_ADVICE}"
        return Finding(self.code, self.count, message, examples, flags=tuple(self.flags))

    def _flush(self) -> None:
        rows, self.waiting = self.waiting, []
        self.worst = heapq.nsmallest(
            MOST_EXAMPLES, self.worst + rows, lambda r: (-r["score"], r["shard"], r["record"])
        )
        if self.criteria.report:
            names = "shard", "record", "offset", "id", "score", "detail"
            columns = {name: [row[name] for row in rows] for name in names}
            self.flags.append(write_flags(self.criteria.scratch, len(rows), **columns))


def _rows_of(chunk: DecodedChunk) -> pa.RecordBatch | None:
    """Of the records with one image. A clip may well fade to black."""
    every = chunk.pictures.get(chunk.roles.image or "", [])
    per_row = Counter(picture.row for picture in every)
    pictures = [picture for picture in every if picture.measures and per_row[picture.row] == 1]
    if not pictures or chunk.roles.is_video:
        return None
    at = np.array([picture.row for picture in pictures])
    origins = chunk.origins_of(at)
    sources = np.array([origins[side].fill_null(0).to_numpy() for side in ("height", "width")])
    stored = np.array([picture.shape[:2] for picture in pictures]).T
    sides = np.where(sources.min(axis=0) > 0, sources, stored)
    measures = np.array([picture.measures for picture in pictures]).T
    columns = {
        "shard": [chunk.shard.name] * len(at),
        "record": chunk.numbers[at],
        "offset": chunk.offsets[at],
        "id": origins["id"],
        "height": sides[0],
        "width": sides[1],
        limits.SMALL.measure: sides.min(axis=0).astype(float),
        limits.LARGE.measure: 1 / sides.max(axis=0),
    }
    return pa.record_batch(columns | dict(zip(Measures._fields, measures, strict=True)), _ROWS)


def _unusual(rows: pa.RecordBatch, under: Mapping[Rule, float]) -> Iterator[tuple[Rule, _Row]]:
    named = np.zeros(len(rows), bool)
    for rule in RULES:
        fits = (rows[rule.measure].to_numpy() < under[rule]) & ~named
        named |= fits
        if fits.any():
            yield from ((rule, row) for row in rows.filter(fits).to_pylist())


def _detail(rule: Rule, row: _Row, usual: Mapping[Rule, float]) -> str:
    if rule == limits.BLANK:
        return "it is one flat colour"
    value, typical = row[rule.measure], usual[rule]
    if rule == limits.DARK:
        return f"its highlights reach {value:.0%} of white, where {typical:.0%} is usual"
    if rule == limits.OVEREXPOSED:
        return f"its brightness is {1 - value:.0%}, where {1 - typical:.0%} is usual"
    if rule == limits.BLURRY:
        return f"its edges are {value / typical:.0%} as sharp as is usual"
    scale = (
        f"1/{typical / value:.0f} of" if rule == limits.SMALL else f"{typical / value:.0f} times"
    )
    return f"it is {row['width']}×{row['height']}, about {scale} the usual size"
