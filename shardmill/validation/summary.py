"""Everything learnt from some chunks. Summaries merge, in any order, to the same findings."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shardmill.errors import SurroundingsError
from shardmill.shards.model import Chunk, Parsed
from shardmill.shards.parse import parse_examples
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.annotations import decode_masks
from shardmill.validation.checks import (
    class_balance,
    decoding,
    drift,
    image_quality,
    integrity,
    invalid_boxes,
    invalid_keypoints,
    labels,
    lacking_members,
    layout_labels,
    schema_violation,
    sound_quality,
    values,
)
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.duplicates import write_fingerprints
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Finding
from shardmill.validation.marks import with_flags, write_marks
from shardmill.validation.pictures import decode_picture, decode_pictures
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.shapes import each_value
from shardmill.validation.sounds import measure_sound
from shardmill.validation.statistics import Statistics
from shardmill.workers import helpers, suspects

T = TypeVar("T")

CHECKS: tuple[type[Check], ...] = (
    integrity.ShardDamage,
    lacking_members.LackingMember,
    values.NotAnExample,
    values.TypeMismatch,
    values.NonFinite,
    decoding.UndecodableImage,
    decoding.UndecodableAudio,
    decoding.MisreadMask,
    decoding.ShapeMismatch,
    labels.InvalidLabel,
    layout_labels.LayoutLabels,
    invalid_boxes.InvalidBox,
    invalid_keypoints.InvalidKeypoint,
    class_balance.ClassBalance,
    schema_violation.SchemaViolation,
    drift.Drift,
    image_quality.ImageQuality,
    sound_quality.SoundQuality,
)


@dataclass
class Summary(Accumulator):
    statistics: Statistics = field(default_factory=Statistics)
    checks: list[Check] = field(default_factory=lambda: [check() for check in CHECKS])
    gallery: Gallery = field(default_factory=Gallery)
    mark_files: set[str] = field(default_factory=set)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        self.statistics.observe(chunk, criteria)
        self.gallery.observe(chunk, criteria)
        for check in self.checks:
            check.observe(chunk, criteria)

    def findings(self, splits: Splits, criteria: Criteria) -> list[Finding]:
        found = [finding for check in self.checks for finding in check.findings(splits, criteria)]
        return with_flags(found, self.mark_files, criteria.scratch)


def decode_chunk(
    chunk: Chunk, criteria: Criteria, refused: Mapping[bytes, str] | None = None
) -> DecodedChunk:
    if criteria.quick:
        return DecodedChunk.of(chunk, criteria.roles, Parsed(len(chunk), {}))
    parsed = parse_examples(chunk.records)
    pictures = decode_pictures(parsed, criteria, refused)
    masks = decode_masks(parsed, criteria.roles, refused)
    sounds = {
        name: [measure_sound(row, data) for row, data in each_value(parsed, name) if data]
        for name in criteria.roles.sounds
    }
    return DecodedChunk.of(
        chunk, criteria.roles, parsed, pictures=pictures, masks=masks, sounds=sounds
    )


def summarize_chunk(
    chunk: Chunk, criteria: Criteria, refused: Mapping[bytes, str] | None = None
) -> tuple[Summary, list[tuple[int, Any]]]:
    """One chunk's summary, and where its fingerprints went. Runs in a helper process."""
    chunk, summary = decode_chunk(chunk, criteria, refused), Summary()
    summary.observe(chunk, criteria)
    if criteria.report:
        summary.mark_files = write_marks(summary.checks, chunk, criteria.scratch)
    return summary, [] if criteria.quick else write_fingerprints(chunk, criteria)


def summarize_in_helper(chunk: Chunk, criteria: Criteria) -> tuple[Summary, list[tuple[int, Any]]]:
    return in_helper(summarize_chunk, chunk, criteria)


def in_helper(function: Callable[..., T], chunk: Chunk, criteria: Criteria) -> T:
    """After a crash, `function` also gets the images that caused it, for `decode_chunk`."""
    with contextlib.suppress(helpers.HelperCrashed):
        return helpers.call(function, chunk, criteria)
    seconds = suspects.seconds_for(chunk.records.nbytes)
    try:
        refused = {}
        for row, data in (
            [] if criteria.quick else helpers.call_fresh(seconds, _images, chunk, criteria)
        ):
            name = f"{chunk.shard.path}, record {chunk.numbers[row]}"
            if data not in refused and (problem := _problem(name, data)):
                refused[data] = problem
        return helpers.call_fresh(seconds, function, chunk, criteria, refused)
    except helpers.HelperCrashed as crash:
        first = f", from record {chunk.numbers[0]}" if len(chunk) else ""
        raise SurroundingsError(f"{chunk.shard.path}{first}: {crash}") from None


def _images(chunk: Chunk, criteria: Criteria) -> list[tuple[int, bytes]]:
    parsed = parse_examples(chunk.records)
    names = (*criteria.roles.images, *criteria.roles.masks)
    return [image for name in names for image in each_value(parsed, name)]


def _problem(name: str, data: bytes) -> str | None:
    (problem,) = suspects.call_on_files(_decode, [data], unnamed=name)
    return problem[1] if problem else None


def _decode(images: list[bytes]) -> list[None]:
    decode_picture(0, images[0])
    return [None]
