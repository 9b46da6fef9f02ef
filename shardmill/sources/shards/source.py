"""Existing shards: each whole record goes on byte for byte, and the rest are rejects.

Only class ids change, where several data sets number their classes differently.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from shardmill.config.convert import ConvertOptions
from shardmill.config.option import flag_for
from shardmill.errors import DataError, UsageError
from shardmill.messages import listed
from shardmill.records.batch import Batch, Rejection, origins
from shardmill.records.plan import Plan
from shardmill.shards import naming
from shardmill.shards.compare import new_ids
from shardmill.shards.model import Chunk, Fault, ShardFile
from shardmill.shards.origins import read_origins
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import read_range
from shardmill.shards.scan import scan_shard
from shardmill.sources import digests, units
from shardmill.sources.base import Sample, Source, Survey, Unit
from shardmill.sources.labels import Numbering
from shardmill.sources.shards import contents, joining
from shardmill.sources.shards.files import (
    container_in,
    dataset_under,
    is_shard,
    keyed_shards,
    reviewed,
    split_of,
)
from shardmill.sources.split_names import check_splits
from shardmill.steps.class_choice import chosen_by
from shardmill.storage.tree import File, Tree

_WOULD_CHANGE_RECORDS = ("features", "classes", "label_from", "array_encoding")


@dataclass
class _ShardFaults:
    damaged: set[str] = field(default_factory=set)
    changed: dict[str, str] = field(default_factory=dict)  # By shard: how it isn't the manifest's.

    def merge(self, other: "_ShardFaults") -> "_ShardFaults":
        self.damaged |= other.damaged
        self.changed |= other.changed
        return self


@dataclass
class Shards(Source):
    container: ClassVar[str]

    tree: Tree
    options: ConvertOptions
    shards: Mapping[str, tuple[int, ShardFile]]  # By key, each with its place in the source.
    faults: tuple[Fault, ...]  # Seen from the listing.
    joined: joining.Joined
    counts_classes: bool
    earlier_labels: tuple[str | None, ...]

    @classmethod
    def is_implied(cls, tree: Tree, options: ConvertOptions) -> bool:
        is_told = options.format or options.image_column or tree.pattern or tree.include
        return not is_told and container_in(tree.roots[""]) == cls.container

    @classmethod
    def recognises(cls, tree: Tree, file: File) -> bool:
        return is_shard(tree.locate(file.key), file, cls.container)

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Shards":
        for name in _WOULD_CHANGE_RECORDS:
            if getattr(options, name) != getattr(ConvertOptions, name):
                flag = "features:" if name == "features" else flag_for(name)
                raise UsageError(
                    f"{flag} can't be used with shards, whose records are copied unchanged."
                )
        datasets = {key: dataset_under(tree, key, cls.container) for key in tree.roots}
        found = [pair for key, data in datasets.items() for pair in keyed_shards(tree, key, data)]
        check_splits(
            {split_of(shard) for _, shard in keyed_shards(tree, "", datasets[""])}, options
        )
        if not found:
            raise DataError(f"{tree.roots['']}: none of its shards is there.")
        described = [each for dataset in datasets.values() for each in dataset.described]
        manifests = [each.manifest for each in described]
        return cls(
            tree,
            options,
            {key: (index, shard) for index, (key, shard) in enumerate(found)},
            tuple(fault for dataset in datasets.values() for fault in dataset.faults),
            joining.join(described, [shard.path for _, shard in found], numbering.earlier),
            bool(options.by_class)
            or any(s.classes for m in manifests if m for s in m.splits.values()),
            tuple(numbering.earlier),
        )

    def describe(self) -> str:
        features = "from the manifest" if self.joined.stated else "inferred"
        return f"{self.container}; features {features}"

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        skipped = Counter[str]()
        for file in files:
            if file.key not in self.shards:
                skipped[units.skipped_as(file)] += 1
                continue
            for shard_range in scan_shard(self.shards[file.key][1]):
                yield Unit(
                    (replace(file, size=shard_range.stop - shard_range.start),), piece=shard_range
                )
        if skipped:
            yield Unit((), skipped)

    def survey(self, unit: Unit) -> Survey:
        survey = Survey(bytes=sum(file.size for file in unit.files), skipped=Counter(unit.skipped))
        records = 0
        for chunk in self._chunks(unit):
            lost = _rejections(chunk)
            changed = {f.shard: f.cause for f in chunk.faults if f.code == "manifest_mismatch"}
            details: dict[str, object] = {"faults": _ShardFaults({r.source for r in lost}, changed)}
            if self.joined.stated is None:
                details["contents"] = contents.Contents.of(parse_examples(chunk.records))
            if chosen_by(self.options) and not self.joined.labels:
                parsed = parse_examples(chunk.records)
                details["classes"] = contents.found_classes(parsed, self.joined.stated)
            survey.merge(Survey(items=len(chunk) + len(lost), details=details))
            records += len(chunk)
        if unit.files:
            survey.sizes[self._placed(unit).place] = records
        return survey

    def splits(self, survey: Survey) -> set[str]:
        return {split_of(shard) for _, shard in self.shards.values()}

    def plan(self, survey: Survey) -> Plan:
        found = survey.details.get("contents", contents.Contents())
        schema = self.joined.stated or self.joined.named(found.schema())
        if not schema.labels and "classes" in survey.details:
            schema = replace(schema, labels=survey.details["classes"].labels())
        contents.check_options(schema, self.options)
        for before, now in zip(self.earlier_labels, schema.labels, strict=False):
            if before and now and before != now:
                raise DataError(
                    f"OUTPUT's id for the class {before} stands for {now} in these records, which "
                    "are copied unchanged. Pass --overwrite if that is meant."
                )
        warnings = [
            *self.joined.warnings,
            *found.warnings(),
            *(() if schema.labels else found.class_warnings()),
            *self._warnings(survey.details.get("faults", _ShardFaults())),
        ]
        return survey.to_plan("record", schema, warnings)

    def digest_beside_units(self) -> int:
        """A manifest among the shards gives their order and splits, and says what is missing."""
        shards = [(key, replace(shard, path="")) for key, (_, shard) in self.shards.items()]
        steps = [self.joined.steps.get(shard.path) for _, shard in self.shards.values()]
        return super().digest_beside_units() + digests.of_value(
            [shards, self.faults, *(new_ids(s.before, s.after) for s in steps if s)]
        )

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        done, schema, group_by = 0, plan.schema, self.options.group_by
        counts_classes = self.counts_classes or (schema.labels and not self.joined.stated)
        for chunk in self._chunks(unit):
            positions = plan.positions(self._placed(unit).place, len(chunk), done)
            done += len(chunk)
            parsed = parse_examples(chunk.records)
            origin = origins(
                len(chunk),
                source=chunk.shard.name.encode(),
                identity=positions,  # Not the bytes: equal records must not end up together.
                position=positions,
                split=split_of(chunk.shard),
                **read_origins(chunk, parsed).columns(),
            )
            batch = Batch(origin, {}, schema, _rejections(chunk), examples=chunk.records)
            records = chunk.records
            if step := self.joined.steps.get(chunk.shard.path):
                (batch,) = step(batch)
                records = records.filter(np.isin(positions, batch.origin["position"]))
                parsed = parse_examples(batch.examples)
            yield replace(batch, fields=contents.presence(parsed, schema)).with_origin(
                group=contents.groups(records, parsed, group_by) if self.options.splits else None,
                class_name=contents.class_names(parsed, schema) if counts_classes else None,
            )

    def _chunks(self, unit: Unit) -> Iterator[Chunk]:
        """The source's very first chunk also carries the missing shards."""
        is_first = bool(unit.files) and self.shards[unit.files[0].key][0] == unit.piece.start == 0
        missing = [f for f in self.faults if f.code == "missing_shard"] if is_first else []
        for chunk in read_range(unit.piece) if unit.files else ():
            yield replace(chunk, faults=(*missing, *chunk.faults))
            missing = []

    def _placed(self, unit: Unit) -> Unit:
        """In the shards' order, where `part-2` comes before `part-10`."""
        index = self.shards[unit.files[0].key][0]
        return replace(unit, place=((f"{index:012d}",), unit.piece.start))

    def _warnings(self, faults: _ShardFaults) -> Iterator[str]:
        odd = {name: cause for name, cause in faults.changed.items() if name not in faults.damaged}
        odd |= {f.shard: f.cause for f in self.faults if f.code == "manifest_mismatch"}
        if odd:
            each = (f"{name} ({cause})" for name, cause in sorted(odd.items()))
            yield f"The source isn't as it was written: {listed(each)}."
        if faults.damaged:
            yield (
                f"Records were lost from {listed(sorted(faults.damaged))}. A cut, a missing shard "
                "or a run of unreadable bytes is one reject, however many records it held."
            )
        splits = {shard.split for _, shard in self.shards.values()}
        if naming.UNNAMED in splits and len(splits) > 1 and not self.joined.stated:
            unnamed = (s.name for _, s in self.shards.values() if s.split == naming.UNNAMED)
            yield f"No split is named by {listed(unnamed)}, so these records go to train."


class TFRecord(Shards):
    container = "tfrecord"

    @classmethod
    def review(cls, tree: Tree, options: ConvertOptions, found: Sample) -> Sample:
        """For every container, since they are weighed against each other."""
        return reviewed(tree, found)


class ArrayRecord(Shards):
    container = "arrayrecord"


class WebDataset(Shards):
    container = "webdataset"


class Parquet(Shards):
    container = "parquet"


def _rejections(chunk: Chunk) -> tuple[Rejection, ...]:
    return tuple(
        Rejection(f.shard, f.code, f.cause, record=f.record, offset=f.offset)
        for f in chunk.faults
        if f.code != "manifest_mismatch"
    )
