"""What the sets of copies add up to, merged, and put into words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from shardmill.messages import counted, listed
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates.digests import placing_features
from shardmill.validation.duplicates.fingerprints import Place
from shardmill.validation.duplicates.links import NearSets
from shardmill.validation.duplicates.members import Mask, Match, Members
from shardmill.validation.duplicates.policy import decide
from shardmill.validation.duplicates.proposals import write_proposals
from shardmill.validation.duplicates.sets import read_sets
from shardmill.validation.duplicates.spill import SpilledRange
from shardmill.validation.figures import Splits
from shardmill.validation.findings import MOST_EXAMPLES, Evidence, Example, Finding

_MESSAGES = {
    "duplicate": "{records} the same {content} as an earlier one in the same split. Repeats weigh "
    "more in training: remove them from the source, unless they are meant.",
    "near_duplicate": "{records} an image that looks like an earlier one in the same split, "
    "re-encoded, resized, flipped, turned, cropped, or lighter or darker. Compare the pairs, and "
    "keep one of each.",
    "leakage": "{records} the same {content}{or_near} as one in another split, so scores will "
    "look better than they are. Remove the copies, or keep each set of them in one split.",
    "label_conflict": "{records} the same {content} as an earlier one{or_near} under another "
    "label. Decide which label is right, and remove the other record.",
}


@dataclass
class Duplicates(Accumulator):
    """The same in whatever order it is merged."""

    evidence: dict[str, Evidence] = field(default_factory=dict)  # By finding code.
    flags: dict[str, set[str]] = field(default_factory=dict)  # Likewise.
    # A set of images is whole only when the links of every band are in, so their rows wait.
    links: set[SpilledRange] = field(default_factory=set)
    waiting: set[Place] = field(default_factory=set)

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        """Reads the working files, so it comes before they are deleted."""
        near = NearSets.read(criteria.scratch, sorted(self.links))
        total = tally_sets(self.waiting, near, criteria).merge(self)
        roles = criteria.roles
        aside = listed(map(repr, placing_features(criteria)))
        values = f"values, apart from {aside}," if aside else "values"
        for code, message in _MESSAGES.items():
            if evidence := total.evidence.get(code):
                text = message.format(
                    records=counted(evidence.count, "record has", "records have"),
                    content=roles.noun if roles.main else values,
                    or_near=", or nearly," if roles.image and not roles.is_video else "",
                )
                flags = tuple(sorted(total.flags.get(code, ())))
                yield Finding(code, evidence.count, text, tuple(evidence.examples), flags=flags)


def tally_sets(places: Iterable[Place], near: NearSets, criteria: Criteria) -> Duplicates:
    """With a report, each code also lists every record among which it counted one."""
    total = Duplicates()
    for members, is_new in read_sets(places, near, criteria):
        matches = list(members.matches())
        decision = decide(members, matches) if criteria.report else None
        for match in matches:
            if (is_counted := match.is_counted & is_new).any():
                total.merge(Duplicates({match.code: _evidence(members, match, is_counted)}))
            if decision:
                is_listed = is_new & np.isin(match.scope, match.scope[match.is_counted])
                paths = write_proposals(members, decision, is_listed, match.code)
                total.flags.setdefault(match.code, set()).update(paths)
    return total


def _evidence(members: Members, match: Match, is_counted: Mask) -> Evidence:
    rows, later = members.rows, np.flatnonzero(is_counted)
    names = [name for _, name in members.shards]

    def locate(row: int) -> Example:
        found = rows[row]
        feature = members.criteria.roles.main if found["image"] else None
        place = names[found["shard"]], int(found["number"]), int(found["offset"])
        return Example(*place, feature=feature)

    by_name = np.unique(names, return_inverse=True)[1][rows["shard"][later]]
    positions = by_name << 40 | rows["number"][later]
    top = np.argpartition(positions, min(MOST_EXAMPLES, len(later) - 1))[:MOST_EXAMPLES]
    shown = later[top[np.argsort(positions[top])]]
    examples = [
        replace(locate(row), detail=members.detail(match.code, row, twin), same_as=locate(twin))
        for row, twin in zip(shown, match.earlier[shown], strict=True)
    ]
    return Evidence(int(rows["copies"][later].sum()), examples)
