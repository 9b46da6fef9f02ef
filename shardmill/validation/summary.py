"""Everything learnt from some chunks. Summaries merge, in any order, to the same findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from shardmill.shards.model import Chunk, Parsed
from shardmill.shards.parse import parse_examples
from shardmill.validation.checks import (
    boxes,
    classes,
    expectations,
    images,
    integrity,
    labels,
    layout_labels,
    masks,
    values,
)
from shardmill.validation.checks.base import Check
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.duplicates import write_fingerprints
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Finding
from shardmill.validation.masks import decode_masks
from shardmill.validation.pictures import decode_pictures
from shardmill.validation.plan import Criteria
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.statistics import Statistics

CHECKS: tuple[type[Check], ...] = (
    integrity.ShardDamage,
    values.NotAnExample,
    values.TypeMismatch,
    values.NonFinite,
    images.UndecodableImage,
    masks.MisreadMask,
    images.ShapeMismatch,
    labels.InvalidLabel,
    layout_labels.LayoutLabels,
    boxes.InvalidBox,
    classes.ClassBalance,
    expectations.SchemaViolation,
    expectations.Drift,
)


@dataclass
class Summary:
    statistics: Statistics = field(default_factory=Statistics)
    checks: list[Check] = field(default_factory=lambda: [check() for check in CHECKS])
    gallery: Gallery = field(default_factory=Gallery)

    def observe(self, decoded_chunk: DecodedChunk, plan: Criteria) -> None:
        self.statistics.observe(decoded_chunk, plan)
        self.gallery.observe(decoded_chunk, plan)
        for check in self.checks:
            check.observe(decoded_chunk, plan)

    def merge(self, other: "Summary") -> "Summary":
        self.statistics.merge(other.statistics)
        self.gallery.merge(other.gallery)
        self.checks = [mine.merge(its) for mine, its in zip(self.checks, other.checks, strict=True)]
        return self

    def findings(self, splits: Splits, plan: Criteria) -> list[Finding]:
        return [finding for check in self.checks for finding in check.findings(splits, plan)]


def examine(
    chunk: Chunk, plan: Criteria, refused: Mapping[bytes, str] | None = None
) -> DecodedChunk:
    if plan.quick:
        return DecodedChunk(chunk, Parsed(len(chunk), {}), plan.roles, {})
    parsed = parse_examples(chunk.records)
    pictures = decode_pictures(parsed, plan, refused)
    return DecodedChunk(
        chunk, parsed, plan.roles, pictures, decode_masks(parsed, plan.roles, refused)
    )


def summarize_chunk(
    chunk: Chunk, plan: Criteria, refused: Mapping[bytes, str] | None = None
) -> tuple[Summary, list[tuple[int, Any]]]:
    """One chunk's summary, and where its fingerprints went. Runs in a helper process."""
    decoded_chunk, summary = examine(chunk, plan, refused), Summary()
    summary.observe(decoded_chunk, plan)
    return summary, [] if plan.quick else write_fingerprints(decoded_chunk, plan)
