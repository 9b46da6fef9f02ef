"""Files in, TFRecord shards out."""

from dataclasses import replace
from functools import partial

import apache_beam as beam

from shardmill.output.destination import Destination
from shardmill.output.reuse.state import settle
from shardmill.pipelines.launch.staleness import refuse_stale_conversion
from shardmill.records.plan import Plan
from shardmill.sources import digests
from shardmill.sources.annotated.source import AnnotatedSource
from shardmill.sources.base import Source
from shardmill.transforms.after_check import AfterCheck
from shardmill.transforms.examples import SerializeBatches
from shardmill.transforms.prepare import PrepareImages
from shardmill.transforms.preview import Preview
from shardmill.transforms.read import ListSource, ReadSource, SurveySource
from shardmill.transforms.reuse import SurveyNamedImages
from shardmill.transforms.splits import AssignSplits, FindCutPoints
from shardmill.transforms.write import WriteDataset
from shardmill.validation.gate import Gate, open_gate


def build(
    pipeline: beam.Pipeline, source: Source, destination: Destination, may_run_later: bool = False
) -> None:
    options, gate = destination.options, open_gate(destination.options)
    layout = source.layout if isinstance(source, AnnotatedSource) else options.layout

    units = pipeline | ListSource(source)
    if may_run_later:
        units = units | "IfNotStale" >> AfterCheck(partial(refuse_stale_conversion, destination))
    plan = units | SurveySource(source, partial(_conclude, source, destination, gate))

    cut_points = None
    if options.stratify:
        listed = units | "ReadForCutPoints" >> ReadSource(source, plan)
        cut_points = listed | FindCutPoints(destination)

    records = units | ReadSource(source, plan) | AssignSplits(options, cut_points)
    if options.dry_run:
        _ = records | Preview(options, plan)
        return
    if source.names_many_images:
        plan = records | SurveyNamedImages(destination, plan)
    _ = (
        records
        | PrepareImages(source, destination, plan, layout)
        | "BuildExamples" >> SerializeBatches(options.features, layout)
        | WriteDataset(destination, plan, cut_points, gate)
    )


def _conclude(source: Source, destination: Destination, gate: Gate | None, plan: Plan) -> Plan:
    """The survey's last word. A table's images are yet to be looked up, so its plan stays open."""
    checks = digests.of_value(gate.fingerprint if gate else None)
    plan = replace(plan, digest=plan.digest + checks)  # Other checks must see the data again.
    is_open = destination.options.dry_run or source.names_many_images
    return plan if is_open else settle(plan, destination)
