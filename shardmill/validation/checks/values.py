"""Records that aren't Examples, features that change type, and numbers that aren't finite."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from shardmill.messages import counted, listed
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding, merge_evidence


@dataclass
class NotAnExample(Check):
    evidence: Evidence = field(default_factory=Evidence)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        self.evidence.merge(chunk.evidence(chunk.parsed.not_examples.tolist()))

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if self.evidence.count:
            # Where most records are something else, that is more likely meant than a fault.
            is_stray = 2 * self.evidence.count < sum(s["records"] for s in splits.values())
            yield (self.evidence.proposing("drop") if is_stray else self.evidence).finding(
                "not_an_example",
                f"{counted(self.evidence.count, 'record')} can't be parsed as a tf.train.Example "
                "or SequenceExample, although the checksums hold. Mend the writer, or if the "
                "payload is meant to be something else, check the shards with --quick.",
            )


@dataclass
class TypeMismatch(Check):
    # By feature, whether as a feature list, and type.
    seen: dict[tuple[str, bool, str], Evidence] = field(default_factory=dict)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        # An empty list counts too: TensorFlow refuses one of the wrong type.
        for name, is_list, kind, rows in chunk.parsed.uses():
            if kind != _stated_type(name, is_list, criteria):
                evidence = chunk.evidence(rows, f"{name} is {kind}", most=3)
                merge_evidence(self.seen, {(name, is_list, kind): evidence})

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        by_use: dict[tuple[str, bool], dict[str, Evidence]] = {}
        for (name, is_list, kind), evidence in sorted(self.seen.items()):
            by_use.setdefault((name, is_list), {})[kind] = evidence
        for (name, is_list), kinds in by_use.items():
            stated = _stated_type(name, is_list, criteria)
            usual = stated or max(kinds, key=lambda kind: kinds[kind].count)
            odd = Evidence.total(kinds[kind] for kind in kinds.keys() - {usual})
            if odd.count:
                others = " or ".join(kind for kind in kinds if kind != usual)
                where = "the manifest" if stated else f"{kinds[usual].count:,} others"
                yield odd.finding(
                    "type_mismatch",
                    f"{name!r} is {others} in {counted(odd.count, 'record')}, and {usual} in "
                    f"{where}. No parsing spec fits both: write them again with one type.",
                )


def _stated_type(name: str, is_list: bool, criteria: Criteria) -> str | None:
    feature = criteria.manifest.schema.features.get(name) if criteria.manifest else None
    return feature.type if feature and bool(feature.step) == is_list else None


@dataclass
class NonFinite(Check):
    seen: dict[str, Evidence] = field(default_factory=dict)  # By feature.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        edges = chunk.roles.boxes.edges if chunk.roles.boxes else ()  # InvalidBox has these.
        for name in (name for name in chunk.parsed.features if name not in edges):
            column = chunk.number_lists(name, criteria.features)
            if column is None or column.type.value_type == "int64":
                continue
            is_odd = ~np.isfinite(column.flatten().to_numpy())
            if is_odd.any():
                rows = np.unique(pc.list_parent_indices(column).to_numpy()[is_odd])
                evidence = chunk.evidence(rows, f"{name} holds NaN or infinity")
                merge_evidence(self.seen, {name: evidence})

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if self.seen:
            each = (
                f"{name!r} in {counted(e.count, 'record')}" for name, e in sorted(self.seen.items())
            )
            yield Evidence.total(self.seen.values()).finding(
                "non_finite",
                f"NaN or infinity is in {listed(each)}. One such value makes a loss NaN: leave "
                "the value out, or fill it in before training.",
            )
