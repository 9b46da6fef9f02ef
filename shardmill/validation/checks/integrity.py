"""Damage to the files: checksums, cuts, missing shards, and disagreements with the manifest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from shardmill.config.convert import ConvertOptions
from shardmill.messages import counted
from shardmill.shards.model import Fault
from shardmill.shards.names import MANIFEST, home_of
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.advice import copy_command
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Example, Finding, merge_evidence
from shardmill.validation.statistics.class_counts import Classes, class_counts

# By code: one, several, and what to do.
_WORDS = {
    "damaged_record": ("record is damaged", "records are damaged", "Restore the files from a copy"),
    "truncated_shard": ("shard is cut short", "shards are cut short", "Copy the files again"),
    "missing_shard": ("shard is missing", "shards are missing", "Copy the files again"),
    "manifest_mismatch": (
        "file isn't what the manifest or the shards' names promise",
        "files aren't what the manifest or the shards' names promise",
        "Remove strays and restore changed files from a copy",
    ),
}


@dataclass
class _Contents(Accumulator):
    """What a manifest's claims about a split are checked against."""

    present: Counter[str] = field(default_factory=Counter)  # Records, by feature.
    classes: Classes = field(default_factory=Classes)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        for name, kinds in chunk.parsed.features.items():
            for column in kinds.values():
                self.present[name] += len(column) - column.null_count
        self.classes.merge(Classes.of(chunk, criteria))


@dataclass
class ShardDamage(Check):
    evidence: dict[str, Evidence] = field(default_factory=dict)  # By code.
    damaged: set[str] = field(default_factory=set)  # Shards.
    # Held back, since damage that another worker finds there would explain it.
    mismatches: set[Fault] = field(default_factory=set)
    records: int = 0
    # By prefix and split, where the data set is several folders.
    contents: dict[str, dict[str, _Contents]] = field(default_factory=dict)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        faults = chunk.faults
        damage = [fault for fault in faults if fault.code != "manifest_mismatch"]
        self.mismatches |= {f for f in faults if f.code == "manifest_mismatch"}
        self.damaged |= {fault.shard for fault in damage}
        self.records += len(chunk)
        merge_evidence(self.evidence, _by_code(damage))
        for row, fault in enumerate(faults, len(chunk)):  # See `marks`.
            if fault.code != "manifest_mismatch" and fault.record is not None:
                self.evidence[fault.code].rows.append(([row], fault.cause))
        if criteria.folders and len(chunk) and not criteria.quick:
            splits = self.contents.setdefault(home_of(chunk.shard.name)[0] + "/", {})
            splits.setdefault(chunk.split, _Contents()).observe(chunk, criteria)

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        faults = [
            *criteria.faults,
            *(f for f in self.mismatches if f.shard not in self.damaged),
        ]
        if not (faults or self.damaged or criteria.quick):
            # The shards are as they were written, so here it is the manifest that changed.
            faults += self._false_claims(splits, criteria)
        found = _by_code(faults)
        merge_evidence(found, self.evidence)
        rescue = self._rescue(sum(evidence.count for evidence in found.values()), criteria)
        for code, (one, several, advice) in _WORDS.items():
            if evidence := found.get(code):
                count = counted(evidence.count, one, several)
                if (code, criteria.container) == ("damaged_record", "parquet"):
                    count = f"Records are lost in {counted(evidence.count, 'damaged place')}"
                yield evidence.finding(code, f"{count}. {advice}{rescue}")

    def _false_claims(self, splits: Splits, criteria: Criteria) -> Iterator[Fault]:
        """The first of each manifest."""
        for prefix in criteria.folders or [""]:
            manifest = criteria.folders[prefix] if criteria.folders else criteria.manifest
            own = replace(criteria, manifest=manifest)
            found = _figures(self.contents.get(prefix, {}), own) if prefix else splits
            for cause in islice(chain(_other_features(found, own), _other_classes(found, own)), 1):
                yield Fault("manifest_mismatch", prefix + MANIFEST, cause)

    def _rescue(self, faults: int, criteria: Criteria) -> str:
        """The command comes last, with no full stop, so that it can be copied."""
        if not self.records:
            return "."
        command = copy_command(criteria)
        if faults > ConvertOptions.max_rejects.of(self.records):
            command += f" --max-rejects {faults}"
        return f", or keep every whole record with: {command}"


def _figures(contents: Mapping[str, _Contents], criteria: Criteria) -> Mapping[str, Any]:
    classes = class_counts({split: each.classes for split, each in contents.items()}, criteria)
    return {
        split: {
            "features": {name: {"present": count} for name, count in each.present.items()},
            "classes": classes.get(split, {}),
        }
        for split, each in contents.items()
    }


def _by_code(faults: Iterable[Fault]) -> dict[str, Evidence]:
    examples: dict[str, list[Example]] = {}
    for fault in faults:
        example = Example(fault.shard, fault.record, fault.offset, detail=fault.cause)
        examples.setdefault(fault.code, []).append(example)
    return {code: Evidence().add(len(found), found) for code, found in examples.items()}


def _other_features(splits: Mapping[str, Any], criteria: Criteria) -> Iterator[str]:
    if criteria.manifest is None:
        return
    for name, feature in criteria.manifest.schema.features.items():
        if feature.optional or feature.is_list or feature.encoding == "list":
            continue
        for split, listed in criteria.manifest.splits.items():
            figures = splits.get(split)
            if figures and name not in figures["features"] and name not in listed.lacks:
                yield f"it lists the feature {name!r}, which no record of {split} has"
    for split, found in splits.items():
        for name in sorted(found["features"].keys() - criteria.manifest.schema.features.keys()):
            if found["features"][name]["present"]:
                yield f"it doesn't list the feature {name!r}, which records of {split} have"


def _other_classes(splits: Mapping[str, Any], criteria: Criteria) -> Iterator[str]:
    """A manifest counts classes only where a record has one label."""
    if not (criteria.manifest and criteria.labels and criteria.roles.label):
        return
    label = criteria.manifest.schema.features.get(criteria.roles.label)
    if label is None or label.is_list:
        return
    for split, listed in criteria.manifest.splits.items():
        found = splits[split].get("classes", {}) if split in splits else {}
        # A copy of others' shards counts a nameless id by its number. It is an invalid label.
        names = {*found, *(name for name in listed.classes if not name.lstrip("-").isdigit())}
        for name in sorted(names) if listed.classes and found else ():
            stated, real = listed.classes.get(name, 0), found.get(name, 0)
            if stated != real:
                records = counted(stated, "record")
                yield f"it gives {split} {records} of the class {name!r}, and there are {real:,}"
