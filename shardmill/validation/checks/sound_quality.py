"""Clips that are silent, or were recorded too loud."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from shardmill.messages import counted
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import MOST_EXAMPLES, Evidence, Finding
from shardmill.validation.flags import write_flags
from shardmill.validation.sounds import Sound

_QUIETEST = 10 ** (-60 / 20)
_MOST_CLIPPED = 0.005
_MESSAGES = {"silent": "silent, or nearly", "clipped": "clipped, as when a recording is too loud"}


@dataclass
class SoundQuality(Check):
    evidence: dict[str, Evidence] = field(default_factory=dict)  # By finding code.
    flags: dict[str, set[str]] = field(default_factory=dict)  # Likewise.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        found: dict[str, dict[int, tuple[float, str, str]]] = {}
        for name, sounds in chunk.sounds.items():
            for sound in sounds:
                if notice := _notice(sound):
                    found.setdefault(notice[0], {}).setdefault(sound.row, (*notice[1:], name))
        for code, by_row in found.items():
            rows = sorted(by_row)
            examples = (chunk.example(row, *by_row[row][1:]) for row in rows[:MOST_EXAMPLES])
            self.evidence.setdefault(code, Evidence()).add(len(rows), examples)
            if criteria.report:
                path = write_flags(
                    criteria.scratch,
                    len(rows),
                    shard=chunk.shard.name,
                    record=chunk.numbers[rows],
                    offset=chunk.offsets[rows],
                    id=chunk.origins_of(rows)["id"],
                    score=[by_row[row][0] for row in rows],
                    detail=[by_row[row][1] for row in rows],
                )
                self.flags.setdefault(code, set()).add(path)

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        for code, evidence in self.evidence.items():
            message = (
                f"{counted(evidence.count, 'clip is', 'clips are')} {_MESSAGES[code]}. "
                "Review them in the report, and drop the bad ones with convert --fixes."
            )
            flags = tuple(sorted(self.flags.get(code, ())))
            yield replace(evidence.finding(code, message), flags=flags)


def _notice(sound: Sound) -> tuple[str, float, str] | None:
    """Its code, a score from 0.5 at the limit to 1, and the detail."""
    if sound.problem:
        return None
    if not sound.level:
        return "silent", 1, "it has no sound at all"
    if sound.level < _QUIETEST:
        detail = f"its loudest moment is {-20 * math.log10(sound.level):.0f} dB under full scale"
        return "silent", 1 - sound.level / _QUIETEST / 2, detail
    if sound.clipped >= _MOST_CLIPPED:
        detail = f"{sound.clipped:.1%} of its samples are cut flat"
        return "clipped", 1 - _MOST_CLIPPED / sound.clipped / 2, detail
    return None
