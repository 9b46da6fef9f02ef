"""Write anyone's Examples as a data set."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill import storage
from shardmill.elements import classes, examples, parking, placing
from shardmill.elements.history import History, transform_options
from shardmill.output.destination import Destination, open_destination
from shardmill.output.outcome import Outcome
from shardmill.records.batch import Batch
from shardmill.records.schema import Schema
from shardmill.result import ConvertResult
from shardmill.sources.shards.contents import Contents
from shardmill.transforms.elements import RejectingTransform, Rejects, schema_of_all, side, warn
from shardmill.transforms.splits import AssignSplits, FindCutPoints
from shardmill.transforms.steps import Merge, map_each, one_of
from shardmill.transforms.views import Stream, branches, nearest_streams, stream_of
from shardmill.transforms.write import WriteDataset
from shardmill.validation.gate import open_gate

_OPTIONS = (
    *("splits", "split_seed", "group_by", "stratify", "split_column", "label_column", "classes"),
    *("shards", "shard_size", "container", "compression", "seed", "shuffle", "dedupe"),
    *("max_drop", "validate", "schema", "baseline", "ignore_drift", "fail_on", "overwrite"),
)


class WriteShards(RejectingTransform):
    """Writes serialized Examples as a whole data set, and gives one ConvertResult.

    Args:
        output: The data set's folder.
        **options: splits, split_seed, group_by, stratify, split_column, label_column, classes,
            shards, shard_size, container, compression, seed, shuffle, dedupe, max_drop, validate,
            schema, baseline, ignore_drift, fail_on and overwrite, as in `shardmill.convert`.
    """

    def __init__(self, output: str | os.PathLike[str], **options: Any) -> None:
        super().__init__()
        self._folder = storage.resolve(output)
        self._options = transform_options("WriteShards", options, _OPTIONS)

    def expand(self, serialized: PCollection[Any]) -> Any:
        if (stream := stream_of(serialized)) and (run := stream.conversion):
            write = WriteDataset(run.destination, run.plan, run.cut_points, run.gate)
            return stream.batches | write
        options, rejects = self._options, Rejects(self._keeps_rejects)
        gate, destination = open_gate(options), open_destination(self._folder, options)
        streams = [
            _built(branch, number, rejects, destination)
            for number, branch in enumerate(branches(serialized))
        ]
        batches = rejects.remove(_together(streams, destination))
        if options.label_column:
            batches = batches | _Label(destination)
        cut_points = None
        if options.stratify:
            cut_points = batches | FindCutPoints(destination)
            batches = batches | "AwaitCutPoints" >> _AfterPass(
                destination, lambda b, _: b, cut_points
            )
        return rejects.beside(
            batches
            | AssignSplits(options, cut_points)
            | WriteDataset(destination, None, cut_points, gate, classes.without_stale_classes)
            | "Report" >> map_each(_report, gives=ConvertResult)
        )


def _built(serialized: Any, number: int, rejects: Rejects, destination: Destination) -> Stream:
    stream = stream_of(serialized)
    if stream and stream.stage == "built":
        return stream
    upstream = [stream for stream in nearest_streams(serialized) if stream.stage == "built"]
    batches = rejects.gather(serialized, examples.ExampleGatherer)
    typed = batches | f"Infer{number}" >> _InferFeatures(destination, upstream)
    history = History.of_all([stream.history for stream in upstream])
    return Stream(history, typed["schema"], typed["batches"], "built")


def _together(streams: list[Stream], destination: Destination) -> Any:
    """With one class list, which starts with the ids that the data set has already."""

    def place(batch: Batch, history: History, own: Schema, whole: Schema) -> Batch:
        batch = classes.renumbered(batch, own.labels, whole.labels)
        return placing.placed(batch, history, destination)

    earlier = destination.own_labels
    pipeline = streams[0].batches.pipeline  # type: ignore[union-attr]
    schemas = [stream.schema for stream in streams]
    whole = side(schema_of_all(pipeline, schemas, Schema(labels=earlier) if earlier else None))
    placed = [
        stream.batches
        | f"Place{number}"
        >> map_each(place, stream.history, side(stream.schema), whole, gives=Batch)
        for number, stream in enumerate(streams)
    ]
    return placed[0] if len(placed) == 1 else placed | beam.Flatten()


class _AfterPass(beam.PTransform[Any, Any]):
    """Maps batches with a summary of all of them. Until it is known, they wait in files."""

    def __init__(
        self, destination: Destination, function: Callable[..., Batch], summary: Any
    ) -> None:
        super().__init__()
        self._destination = destination
        self._function = function
        self._summary = summary

    def expand(self, batches: PCollection[Batch]) -> Any:
        function = self._function

        def resume(parked: parking.Parked, summary: Any) -> Batch:
            return function(parking.fetch(parked), summary)

        return (
            batches
            | "Park" >> map_each(parking.park, self._destination, gives=Any)
            | "Resume" >> map_each(resume, one_of(self._summary), gives=Batch)
        )


class _InferFeatures(beam.PTransform[Any, Any]):
    def __init__(self, destination: Destination, upstream: list[Stream]) -> None:
        super().__init__()
        self._destination = destination
        self._upstream = upstream

    def expand(self, batches: PCollection[Batch]) -> Any:
        options, built = self._destination.options, []

        def schema_of(batch: Batch, history: History, schema: Schema) -> Schema:
            if not (options.split_column or (options.splits and history.reader == "shards")):
                placing.refuse_lost_splits(batch)
            return replace(batch.schema, labels=schema.labels)

        for number, stream in enumerate(self._upstream):
            each = map_each(schema_of, stream.history, side(stream.schema), gives=Schema)
            schemas = stream.batches | f"Schemas{number}" >> each
            built.append(schemas | f"Built{number}" >> beam.CombineGlobally(Merge(Schema)))
        known = side(schema_of_all(batches.pipeline, built))
        schema = (
            batches
            | "Survey" >> map_each(examples.survey, gives=Any)
            | beam.CombineGlobally(Merge(Contents))
            | "Infer" >> map_each(examples.infer_schema, known, gives=Schema)
        )
        typed = batches | _AfterPass(self._destination, examples.with_columns, schema)
        return {"schema": schema, "batches": typed}


class _Label(beam.PTransform[Any, Any]):
    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._destination = destination

    def expand(self, batches: PCollection[Batch]) -> Any:
        options, earlier = self._destination.options, self._destination.own_labels
        label = (
            batches
            | "Survey" >> map_each(classes.LabelSurvey.of, options.label_column, gives=Any)
            | beam.CombineGlobally(Merge(classes.LabelSurvey))
            | "Plan" >> map_each(classes.plan_label, options, earlier, gives=Any)
        )
        return batches | _AfterPass(self._destination, classes.labelled, label)


def _report(outcome: Outcome) -> ConvertResult:
    for warning in outcome.result().warnings:
        warn(warning)
    return outcome.result()
