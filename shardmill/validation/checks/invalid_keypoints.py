"""Keypoints that can't be matched with their boxes, or that a model can't learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from shardmill.messages import listed
from shardmill.validation.annotations import Keypoints, list_lengths
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding, fault_findings, merge_evidence
from shardmill.validation.roles import BoxRoles

# By fault: what the records have, and what to do.
_WORDS = {
    "lengths": (
        "keypoint lists whose lengths don't fit each other or the boxes",
        "Give every box equally many keypoints, with visibility 0 for those that it lacks",
    ),
    "widths": (
        "another number of keypoints for each box than most, and no names to match them by",
        "Fill up the shorter ones with visibility 0",
    ),
    "labelled": (
        "a count of labelled keypoints that disagrees with their visibilities",
        "Count each box's keypoints whose visibility isn't 0",
    ),
    "visibility": (
        "a keypoint whose visibility isn't 0, 1 or 2",
        "Use 0 for not labelled, 1 for hidden and 2 for seen",
    ),
    "outside": (
        "a labelled keypoint outside 0 to 1",
        "Divide pixels by the image's size, give a point beyond its edge visibility 0",
    ),
}


@dataclass
class InvalidKeypoint(Check):
    by_fault: dict[str, Evidence] = field(default_factory=dict)
    by_width: dict[int, Evidence] = field(default_factory=dict)  # By keypoints for each box.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        roles = chunk.roles.boxes
        if not roles or chunk.parsed.features.keys().isdisjoint(roles.keypoints):
            return
        self._compare_lengths(chunk, roles)
        if points := chunk.keypoints:
            self._compare_counts(chunk, points, roles.keypoints.labelled)
            for fault, flags in points.faults().items():
                rows, firsts = np.unique(points.rows[flags], return_index=True)
                first = dict(zip(rows.tolist(), np.flatnonzero(flags)[firsts], strict=True))
                evidence = chunk.evidence(rows, partial(_told, points, first))
                merge_evidence(self.by_fault, {fault: evidence})

    def _compare_lengths(self, chunk: DecodedChunk, roles: BoxRoles) -> None:
        lengths = {n: list_lengths(chunk.parsed, n) for n in (roles.edges[0], *roles.keypoints)}
        boxes, xs, ys, marks, names, counts = lengths.values()
        objects = np.where(boxes > 0, boxes, counts)  # Some data sets have no boxes.
        widths, rest = np.divmod(xs, np.maximum(objects, 1))
        is_odd = (xs != ys) | (rest > 0)
        for found, wanted in ((marks, xs), (names, xs), (counts, objects)):
            is_odd |= (found > 0) & (found != wanted)

        def detail(row: int) -> str:
            return listed((f"{name} has {n[row]:,}" for name, n in lengths.items() if n[row]), 6)

        merge_evidence(self.by_fault, {"lengths": chunk.evidence(np.flatnonzero(is_odd), detail)})
        widths[is_odd | (objects == 0) | (names > 0)] = 0
        for width in filter(None, np.unique(widths).tolist()):
            evidence = chunk.evidence(np.flatnonzero(widths == width), f"each box has {width:,}")
            merge_evidence(self.by_width, {width: evidence})

    def _compare_counts(self, chunk: DecodedChunk, points: Keypoints, name: str) -> None:
        """Some writers count every point of a box, and no reader minds."""
        column, details = chunk.column(name, "int64"), {}
        starts = np.searchsorted(points.rows, np.arange(chunk.parsed.count + 1))
        for row, stated in enumerate([] if column is None else column.to_pylist()):
            marks = points.visibility[starts[row] : starts[row + 1]]
            if stated and len(marks) and not len(marks) % len(stated):
                found = np.count_nonzero(marks.reshape(len(stated), -1), axis=1)
                is_odd = (found != stated) & np.not_equal(stated, len(marks) // len(stated))
                for box in np.flatnonzero(is_odd)[:1]:
                    details[row] = f"box {box} has {found[box]}, but {name} says {stated[box]}"
        merge_evidence(self.by_fault, {"labelled": chunk.evidence_of(details)})

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        by_fault: dict[str, Evidence] = {}
        merge_evidence(by_fault, self.by_fault)
        for width in sorted(self.by_width, key=lambda n: (self.by_width[n].count, n))[:-1]:
            merge_evidence(by_fault, {"widths": self.by_width[width]})
        yield from fault_findings("invalid_keypoint", by_fault, _WORDS)


def _told(points: Keypoints, first: dict[int, int], row: int) -> str:
    point = first[row]
    (x, y), visibility = points.xy[point], points.visibility[point]
    return f"keypoint {points.places[point]} has x {x:.6g}, y {y:.6g}, visibility {visibility:g}"
