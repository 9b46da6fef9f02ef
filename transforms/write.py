"""Write records as a data set: stage, lay out the shards, write them, and publish."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.output import judged
from shardmill.output.destination import Destination
from shardmill.output.merge import ShardPlan
from shardmill.output.outcome import Outcome
from shardmill.output.publish import Staged, draft, final_schema, publish
from shardmill.output.publish_checks import failed_check
from shardmill.output.sharding import Sharding, pack_slice, plan_spans, slice_part, unpack_slices
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.records.hash_sample import HashSample
from shardmill.records.plan import Plan
from shardmill.records.schema import Schema
from shardmill.result import GateResult
from shardmill.steps.splits import Strata
from shardmill.transforms.sink import WritePlannedShards, read_receipts, read_sidecars
from shardmill.transforms.stage import StageRecords
from shardmill.transforms.steps import flat_map, map_each, one_of
from shardmill.validation.gate import Gate


class WriteDataset(beam.PTransform[Any, Any]):
    """Gives one Outcome. With a `plan`, publishes only if every listed item is accounted for."""

    def __init__(
        self,
        destination: Destination,
        plan: PCollection[Plan] | None = None,
        cut_points: PCollection[Any] | None = None,
        gate: Gate | None = None,
        revise: Callable[[Tally], Tally] | None = None,
    ) -> None:
        super().__init__()
        self._destination = destination
        self._plan = plan
        self._cut_points = cut_points
        self._gate = gate
        self._revise = revise

    def expand(self, batches: PCollection[Batch]) -> Any:
        destination = self._destination

        def plan_shards(tally: Tally, plan: Plan | None) -> Sharding:
            return (
                {}
                if failed_check(destination, tally, plan)
                else plan_spans(tally, destination.options)
            )

        def describe(tally: Tally, layout: Sharding) -> Schema:
            return final_schema(destination, tally) if layout else Schema()

        def cut(part: bytes, layout: Sharding) -> Iterator[tuple[str, bytes]]:
            return ((shard, pack_slice(*piece)) for shard, piece in slice_part(part, layout))

        def plan_shard(group: tuple[str, Iterable[bytes]], schema: Schema) -> ShardPlan:
            return ShardPlan(group[0], unpack_slices(*group, destination.staging), schema)

        def drafted(tally: Tally, *sides: Any) -> Any:
            return draft(destination, _staged(tally, *sides))

        def finish(
            tally: Tally, gate_result: GateResult | None, seen: HashSample | None, *sides: Any
        ) -> Outcome:
            outcome = publish(destination, _staged(tally, *sides), gate_result)
            if seen and not outcome.is_unchanged:  # Last, so that a kill leaves more to judge.
                judged.save(destination.folder, seen)
            return outcome

        copies = None
        if destination.options.dedupe:
            from shardmill.transforms.dedupe import DropCopies  # Late, as the gate's checks are.

            batches, copies = batches | DropCopies(destination)
        parts, tally = batches | StageRecords(destination)
        if copies is not None:
            add = map_each(_with_copies, beam.pvalue.AsList(copies), gives=Tally)
            tally = tally | "AddCopies" >> add
        if self._revise:
            tally = tally | "Revise" >> map_each(self._revise, gives=Tally)
        layout = tally | "LayOut" >> map_each(plan_shards, one_of(self._plan), gives=Any)
        schema = tally | "Schema" >> map_each(describe, one_of(layout), gives=Schema)
        receipts = (
            parts
            | "Slice" >> flat_map(cut, one_of(layout), gives=tuple[str, bytes])
            | "GroupByShard" >> beam.GroupByKey()
            | "PlanShard" >> map_each(plan_shard, one_of(schema), gives=ShardPlan)
            | "WriteToTFRecord" >> WritePlannedShards(destination)
        )
        side_inputs = beam.pvalue.AsList(receipts), one_of(self._plan), one_of(self._cut_points)
        vetted = {}
        if self._gate:
            # Imported late, so that a conversion without a gate doesn't load the checks.
            from shardmill.transforms.validation import VetStagedShards

            would_be = tally | "Draft" >> map_each(drafted, *side_inputs, gives=Any)
            # A sequence belongs to no one file, so there are no new files' records to measure.
            by_file = self._gate.baseline and not self._destination.options.sequence_by
            new = (batches, self._plan) if by_file and self._plan else None
            vetted = would_be | VetStagedShards(destination, self._gate, new)
        of_gate = one_of(vetted.get("result")), one_of(vetted.get("seen"))
        return tally | "Publish" >> map_each(finish, *of_gate, *side_inputs, gives=Outcome)


def _with_copies(tally: Tally, paths: list[str]) -> Tally:
    return replace(tally, copies=list(paths))


def _staged(tally: Tally, receipts: list[str], plan: Plan | None, cuts: Strata | None) -> Staged:
    return Staged(read_receipts(receipts), read_sidecars(receipts), tally, plan, cuts)
