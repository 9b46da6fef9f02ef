"""Images, masks and sounds that don't decode as they should, or haven't their stated shape."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from shardmill.messages import counted, listed
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.annotations import Mask
from shardmill.validation.checks.base import Check
from shardmill.validation.checks.misfits import Misfit, misfits
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding, merge_evidence
from shardmill.validation.pictures import Picture
from shardmill.validation.shapes import raw_images


@dataclass
class _Faults(Accumulator):
    """Counts a record once, however many of its values are at fault."""

    evidence: Evidence = field(default_factory=Evidence)
    features: set[str] = field(default_factory=set)

    def add(self, chunk: DecodedChunk, faults: Iterable[Misfit]) -> set[int]:
        by_row: dict[int, tuple[str, str]] = {}
        for name, row, clause in sorted(faults):
            self.features.add(name)
            by_row.setdefault(row, (name, clause))
        found = chunk.evidence_of({row: "".join(words) for row, words in by_row.items()})
        found.examples = [
            replace(example, feature=_shown_beside(by_row[row][0], chunk))
            for row, example in zip(sorted(by_row), found.examples, strict=False)
        ]
        self.evidence.merge(found)
        return set(by_row)

    def names(self) -> str:
        return listed(map(repr, sorted(self.features)))


def _shown_beside(name: str, chunk: DecodedChunk) -> str | None:
    if name in chunk.masks:  # A mask is drawn over its image.
        return chunk.roles.image
    return name if name in chunk.pictures or name in chunk.sounds else None


@dataclass
class UndecodableImage(Check):
    lost: _Faults = field(default_factory=_Faults)
    faults: _Faults = field(default_factory=_Faults)  # Those that another encoding may mend.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        decoded: dict[str, Sequence[Picture | Mask]] = {
            **chunk.pictures,
            **chunk.masks,
        }
        broken = (
            (name, picture.row, f": {picture.problem}")
            for name, pictures in decoded.items()
            for picture in pictures
            if picture.problem
        )
        damaged = (
            (name, picture.row, f": {picture.problem}")
            for name, pictures in chunk.pictures.items()
            for picture in pictures
            if picture.is_damaged
        )
        lost = self.lost.add(chunk, damaged)
        self.faults.add(chunk, (fault for fault in broken if fault[1] not in lost))

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        faults = _Faults(self.lost.evidence.proposing("drop"), set(self.lost.features))
        if count := faults.merge(self.faults).evidence.count:
            yield faults.evidence.finding(
                "undecodable_image",
                f"{counted(count, 'record has', 'records have')} an image in "
                f"{faults.names()} that is damaged, or that TensorFlow can't decode. Training "
                "would stop there, or see wrong pixels: replace or remove the source files, and "
                "write the shards again.",
            )


@dataclass
class UndecodableAudio(Check):
    lost: _Faults = field(default_factory=_Faults)
    faults: _Faults = field(default_factory=_Faults)  # Those that another encoding may mend.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        broken = {
            (name, sound.row, f": {sound.problem}"): sound.is_damaged
            for name, sounds in chunk.sounds.items()
            for sound in sounds
            if sound.problem
        }
        lost = self.lost.add(chunk, filter(broken.get, broken))
        self.faults.add(chunk, (fault for fault in broken if fault[1] not in lost))

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        faults = _Faults(self.lost.evidence.proposing("drop"), set(self.lost.features))
        if count := faults.merge(self.faults).evidence.count:
            yield faults.evidence.finding(
                "undecodable_audio",
                f"{counted(count, 'record has', 'records have')} a clip in {faults.names()} that "
                "can't be decoded as a WAV file. Training would stop there: replace or remove the "
                "source files, and write the shards again.",
            )


@dataclass
class ShapeMismatch(Check):
    faults: _Faults = field(default_factory=_Faults)
    # Others' raw images, by the bytes that a sample seems to take. Only one size can be right.
    by_sample_bytes: dict[int, Evidence] = field(default_factory=dict)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        name = criteria.roles.raw_image or ""
        raw = list(raw_images(chunk.parsed, criteria)) if name and not criteria.manifest else []
        found = [
            *misfits(chunk, criteria),
            *((name, r.row, r.problem) for r in raw if r.problem),
        ]
        known = self.faults.add(chunk, ((n, row, f" {clause}") for n, row, clause in found))
        sizes = {r.row: r.sample_bytes for r in raw if r.sample_bytes and r.row not in known}
        for size in set(sizes.values()):
            rows = [row for row in sizes if sizes[row] == size]
            detail = f"{name} has {counted(size, 'byte')} for each sample stated, unlike the others"
            merge_evidence(self.by_sample_bytes, {size: chunk.evidence(rows, detail)})

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        faults = _Faults()
        faults.merge(self.faults)
        by_count = sorted(self.by_sample_bytes.items(), key=lambda pair: (-pair[1].count, pair[0]))
        for _, evidence in by_count[1:]:
            faults.merge(_Faults(evidence, {criteria.roles.raw_image or ""}))
        if count := faults.evidence.count:
            yield faults.evidence.finding(
                "shape_mismatch",
                f"In {counted(count, 'record')}, {faults.names()} differs from the shape or dtype "
                "that is stated for it, so reshaping or batching would fail. Write those records "
                "again, with sizes taken from the stored value.",
            )


@dataclass
class MisreadMask(Check):
    evidence: Evidence = field(default_factory=Evidence)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        masks = chunk.masks.get(chunk.roles.mask or "", ())
        self.evidence.merge(chunk.evidence_of({m.row: m.misread for m in masks if m.misread}))

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if count := self.evidence.count:
            yield self.evidence.finding(
                "undecodable_image",
                f"{counted(count, 'record has', 'records have')} a mask in {criteria.roles.mask!r} "
                "that TensorFlow decodes to wrong class ids, with no error. Store the ids as an "
                "8-bit grey PNG, as `shardmill convert --masks` does.",
            )
