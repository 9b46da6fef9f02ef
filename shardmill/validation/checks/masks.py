"""Class masks from which TensorFlow would read other ids than were meant."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from shardmill.messages import counted
from shardmill.validation.checks.base import Check
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import MOST_EXAMPLES, Evidence, Finding
from shardmill.validation.plan import Criteria


@dataclass
class MisreadMask(Check):
    evidence: Evidence = field(default_factory=Evidence)

    def observe(self, decoded_chunk: DecodedChunk, plan: Criteria) -> None:
        masks = decoded_chunk.masks.get(decoded_chunk.roles.mask or "", ())
        found = list({mask.row: mask.misread for mask in masks if mask.misread}.items())
        examples = (
            decoded_chunk.example(*each, decoded_chunk.roles.image)
            for each in found[:MOST_EXAMPLES]
        )
        self.evidence.add(len(found), examples)

    def merge(self, other: Self) -> Self:
        self.evidence.merge(other.evidence)
        return self

    def findings(self, splits: Splits, plan: Criteria) -> Iterator[Finding]:
        if count := self.evidence.count:
            yield self.evidence.finding(
                "undecodable_image",
                f"{counted(count, 'record has', 'records have')} a mask in {plan.roles.mask!r} "
                "that TensorFlow decodes to wrong class ids, with no error. Store the ids as an "
                "8-bit grey PNG, as `shardmill convert --masks` does.",
            )
