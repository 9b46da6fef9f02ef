"""What the partitions found, merged, and put into words."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from shardmill.messages import counted, listed
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates.digests import placing_features
from shardmill.validation.duplicates.spill import SpilledRange, read_pieces
from shardmill.validation.figures import Splits
from shardmill.validation.findings import MOST_EXAMPLES, Example, Finding

COUNTED = np.dtype([("key", "u8"), ("copies", "u4")])  # The key stands for a record.

_MESSAGES = {
    "duplicate": "{records} the same {content} as an earlier one in the same split. Repeats weigh "
    "more in training: remove them from the source, unless they are meant.",
    "near_duplicate": "{records} an image that looks like an earlier one in the same split, "
    "re-encoded or resized. Compare the pairs, and keep one of each.",
    "leakage": "{records} the same {content}{or_near} as one in another split, so scores will "
    "look better than they are. Remove the copies, or keep each set of them in one split.",
    "label_conflict": "{records} the same image as an earlier one, or nearly, under another "
    "label. Decide which label is right, and remove the other record.",
}


@dataclass
class CopyCounts:
    count: int = 0
    # Records with an image can be found in several partitions. Files list them, to count once.
    uncounted: list[SpilledRange] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)

    def merge(self, other: "CopyCounts") -> "CopyCounts":
        self.count += other.count
        self.uncounted += other.uncounted
        by_record: dict[tuple[str, int | None], Example] = {}
        for example in sorted([*self.examples, *other.examples], key=_with_twin):
            by_record.setdefault((example.shard, example.record), example)
        self.examples = list(by_record.values())[:MOST_EXAMPLES]
        return self

    def total(self, scratch: str) -> int:
        return self.count + sum(
            int(rows["copies"][np.unique(rows["key"], return_index=True)[1]].sum())
            for rows, _ in read_pieces(scratch, self.uncounted, COUNTED)
        )


def _with_twin(example: Example) -> tuple[object, ...]:
    return example.sort_key(), example.same_as and example.same_as.sort_key()


@dataclass
class Duplicates(Accumulator):
    """Bounded, and the same in whatever order it is merged."""

    tallies: dict[str, CopyCounts] = field(default_factory=dict)  # By finding code.

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        """Reads the working files, so it comes before they are deleted."""
        aside = listed(map(repr, placing_features(criteria)))
        values = f"values, apart from {aside}," if aside else "values"
        for code, message in _MESSAGES.items():
            if tally := self.tallies.get(code):
                count = tally.total(criteria.scratch)
                text = message.format(
                    records=counted(count, "record has", "records have"),
                    content="image" if criteria.roles.image else values,
                    or_near=", or nearly," if criteria.roles.image else "",
                )
                yield Finding(code, count, text, tuple(tally.examples))
