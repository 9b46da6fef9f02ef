"""Boxes that a detector can't learn from, and lists that don't have a value for each box."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from shardmill.messages import counted, listed
from shardmill.validation.annotations import FAULTS, Boxes, list_lengths
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding, fault_findings, merge_evidence
from shardmill.validation.roles import EDGES, BoxRoles

# By fault: what the records have, and what to do.
_WORDS = {
    "pixels": (
        "boxes in pixels, where readers expect fractions from 0 to 1",
        "Divide x by the image's width, and y by its height",
    ),
    "outside": ("a box that reaches outside 0 to 1", "Clip the boxes to their image"),
    "inverted": (
        "a box whose minimum is beyond its maximum",
        "Check the order of the edges, and that no width or height is stored as one",
    ),
    "empty": ("a box with no width or no height, which can make a loss NaN", "Drop those boxes"),
    "non_finite": ("a box with NaN or infinity for an edge", "Look for a division by a size of 0"),
    "lengths": (
        "box lists of unequal length, so that values can't be matched with their boxes",
        "Give every list one value for each box",
    ),
}


@dataclass
class InvalidBox(Check):
    """A finding for each kind of fault, since each has its own cure."""

    by_fault: dict[str, Evidence] = field(default_factory=dict)
    # By split and features: boxes with no such list. It is a fault only if other records have one.
    lacking: dict[tuple[str, tuple[str, ...]], Evidence] = field(default_factory=dict)
    filled: set[tuple[str, str]] = field(default_factory=set)  # Splits and features.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        roles = chunk.roles.boxes
        if roles and any(name in chunk.parsed.features for name in roles.features):
            self._compare_lengths(chunk, roles)
        if boxes := chunk.boxes:
            faults = boxes.faults()
            # A box in the corner of a record in pixels is small enough to pass for another fault.
            in_pixels = np.isin(boxes.rows, boxes.rows[faults == FAULTS.index("pixels")])
            for index, fault in enumerate(FAULTS):
                found = np.flatnonzero((faults == index) & ~(in_pixels & (fault == "outside")))
                rows, firsts = np.unique(boxes.rows[found], return_index=True)
                first_boxes = dict(zip(rows.tolist(), found[firsts].tolist(), strict=True))
                evidence = chunk.evidence(rows, partial(_told, boxes, first_boxes))
                merge_evidence(self.by_fault, {fault: evidence})

    def _compare_lengths(self, chunk: DecodedChunk, roles: BoxRoles) -> None:
        lengths = {name: list_lengths(chunk.parsed, name) for name in roles.features}
        if chunk.column(roles.masks, "bytes") is None:  # As numbers, they are one a pixel.
            lengths |= {name: lengths[name] * 0 for name in filter(None, [roles.masks])}
        counts = lengths[roles.edges[0]]
        odd = {
            name: (found != counts) & ((found > 0) | (name in roles.edges))
            for name, found in lengths.items()
        }
        is_odd = np.any(list(odd.values()), axis=0)

        def detail(row: int) -> str:
            others = (f"{name} has {lengths[name][row]:,}" for name in odd if odd[name][row])
            return f"{roles.edges[0]} has {counted(counts[row], 'value')}, but {listed(others)}"

        merge_evidence(self.by_fault, {"lengths": chunk.evidence(np.flatnonzero(is_odd), detail)})

        needed = list(filter(None, (roles.label, roles.masks)))
        self.filled |= {(chunk.split, name) for name in needed if lengths[name].any()}
        rows: dict[tuple[str, ...], list[int]] = {}
        for row in np.flatnonzero((counts > 0) & ~is_odd).tolist():
            rows.setdefault(tuple(name for name in needed if not lengths[name][row]), []).append(
                row
            )
        found = {(chunk.split, names): chunk.evidence(rows[names]) for names in rows if names}
        merge_evidence(self.lacking, found)

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        by_fault: dict[str, Evidence] = {}
        merge_evidence(by_fault, self.by_fault)
        for (split, names), evidence in self.lacking.items():
            if missed := [name for name in names if (split, name) in self.filled]:
                detail = f"it has boxes, but unlike other records no {' or '.join(missed)}"
                merge_evidence(by_fault, {"lengths": evidence.with_detail(detail)})
        yield from fault_findings("invalid_box", by_fault, _WORDS)


def _told(boxes: Boxes, first_boxes: dict[int, int], row: int) -> str:
    box = first_boxes[row]
    edges = ", ".join(f"{name} {n:.6g}" for name, n in zip(EDGES, boxes.edges[box], strict=True))
    name = f" ({boxes.names[box]!r})" if boxes.names[box] else ""
    return f"box {boxes.places[box]}{name} has {edges}"
