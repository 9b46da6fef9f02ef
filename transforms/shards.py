"""Read anyone's shards, checking every checksum."""

import warnings
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.elements.history import History
from shardmill.records.schema import Schema
from shardmill.shards.described import stated_features
from shardmill.shards.dicts import read_dicts, whole_split
from shardmill.shards.locate import find_dataset
from shardmill.shards.model import Chunk, Location, ShardFile, ShardRange
from shardmill.shards.read import read_range
from shardmill.shards.scan import scan_shard
from shardmill.transforms.steps import flat_map
from shardmill.transforms.views import Stream, mark


class ReadChunks(beam.PTransform[Any, Any]):
    """Takes shards. Gives their whole records, a few MB at a time, and the damage among them."""

    def expand(self, shards: PCollection[ShardFile]) -> Any:
        return (
            shards
            | "Scan" >> flat_map(scan_shard, gives=ShardRange)
            | "SpreadStretches" >> beam.Reshuffle()
            | "Read" >> flat_map(read_range, gives=Chunk)
        )


class ReadShards(beam.PTransform[Any, Any]):
    """Gives a data set's records as dicts, in no particular order. Damage fails the pipeline.

    Args:
        dataset: One or several of our folders, anyone's folder of shards, a file or a glob.
        split: Which split to read. By default all, and where there are several, each record
            names its own in `split`.
    """

    def __init__(self, dataset: Location, split: str | None = None) -> None:
        super().__init__()
        self._dataset = dataset
        self._split = split

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        dataset = whole_split(find_dataset(self._dataset), self._split)
        for warning in dataset.warnings:
            warnings.warn(warning, stacklevel=2)
        manifest = dataset.manifest
        schema = manifest.schema if manifest else Schema(stated_features(dataset.described))
        has_several = len({shard.split for shard in dataset.shards}) > 1
        adds_split = has_several and "split" not in schema.features
        as_dicts = flat_map(read_dicts, schema.features, adds_split, gives=dict[str, Any])
        records = begin | beam.Create(dataset.shards) | ReadChunks() | "Parse" >> as_dicts
        return mark(records, Stream(History("shards", adds_split=adds_split), schema))
