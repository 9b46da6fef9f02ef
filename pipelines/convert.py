"""Files in, TFRecord shards out."""

from functools import partial

import apache_beam as beam

from shardmill.output.destination import Destination
from shardmill.pipelines.launch.staleness import refuse_stale_conversion
from shardmill.sources.base import Source
from shardmill.transforms import BuildExamples, ReadSource, ResizeImages, WriteShards
from shardmill.transforms.mapping import MapRecords
from shardmill.transforms.preview import Preview
from shardmill.transforms.views import Conversion
from shardmill.validation.gate import open_gate


def build(
    pipeline: beam.Pipeline, source: Source, destination: Destination, may_run_later: bool = False
) -> None:
    """The conversion's options travel with its records, so the later steps need no arguments."""
    check = partial(refuse_stale_conversion, destination) if may_run_later else None
    records = pipeline | ReadSource(
        Conversion(source, destination, open_gate(destination.options), check)
    )
    if destination.options.dry_run:
        _ = records | Preview()
    elif destination.options.map:
        _ = records | MapRecords() | WriteShards(destination.folder)
    else:
        _ = records | ResizeImages() | BuildExamples() | WriteShards(destination.folder)
