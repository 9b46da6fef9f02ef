"""Samples of anyone's WebDataset shards that lack a member. In ours, reading finds those."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from shardmill.messages import counted
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding, merge_evidence

_RARE = 0.1  # A member that more of a split's samples lack is taken to be optional.


@dataclass
class LackingMember(Check):
    absent: dict[tuple[str, str], Evidence] = field(default_factory=dict)  # By member and split.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        shard = chunk.shard
        if shard.container != "webdataset" or shard.schema or not shard.stated:
            return
        has: dict[str, np.ndarray] = {}
        for name, feature in shard.stated.features.items():
            # Only JSON's fields are stated as optional, and any of them shows that it is there.
            found = has.setdefault("json" if feature.optional else name, np.zeros(len(chunk), bool))
            for column in chunk.parsed.features.get(name, {}).values():
                found |= column.is_valid().to_numpy(zero_copy_only=False)
        for member, found in has.items():
            evidence = chunk.evidence(np.flatnonzero(~found), f"it lacks its {member}")
            merge_evidence(self.absent, {(member, chunk.split): evidence})

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        for (member, split), evidence in sorted(self.absent.items()):
            records = splits[split]["records"] if evidence.count else 0
            if 0 < evidence.count <= max(1, _RARE * records) and records > 1:
                yield evidence.finding(
                    "damaged_record",
                    f"The {member} is missing from {counted(evidence.count, 'sample')} of {split}, "
                    "and the others have one. Restore the files from a copy, or write them again.",
                )
