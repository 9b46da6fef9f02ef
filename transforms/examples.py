"""Serialize records as tf.train.Examples."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardmill.records import dicts
from shardmill.records.batch import Batch
from shardmill.steps.layouts import build_in_layout
from shardmill.transforms.steps import map_each

_BATCH_BYTES = 2**20


class BuildExamples(beam.PTransform[Any, Any]):
    """Turns dicts into records for `WriteShards`.

    Args:
        schema: Types for some or all of the keys, such as `{"price": "float64"}`: int, float,
            float64, text, bytes, list[…] of one of them, or skip. Other keys take their type
            from their Python values.
    """

    def __init__(self, schema: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._declared = dicts.parse_schema(schema or {})

    def expand(self, records: PCollection[Any]) -> Any:
        return (
            records
            | beam.WindowInto(GlobalWindows())
            | "Gather" >> beam.ParDo(_GatherDicts(self._declared)).with_output_types(Batch)
            | SerializeBatches()
            | "Identify" >> map_each(dicts.identify, gives=Batch)
        )


class SerializeBatches(beam.PTransform[Any, Any]):
    """Builds each record's Example, with the features that `stored` lists, else the layout's."""

    def __init__(self, stored: Mapping[str, str] | None = None, layout: str = "default") -> None:
        super().__init__()
        self._stored = stored
        self._layout = layout

    def expand(self, batches: PCollection[Batch]) -> Any:
        return batches | "Serialize" >> map_each(
            build_in_layout, self._layout, self._stored, gives=Batch
        )


class _GatherDicts(beam.DoFn):
    def __init__(self, declared: dicts.Declared) -> None:
        self._declared = declared

    def start_bundle(self) -> None:
        self._gathered = dicts.Gatherer(self._declared)

    def process(self, record: Any) -> Iterator[Batch]:
        self._gathered.add(record)
        if self._gathered.size >= _BATCH_BYTES:
            yield self._gathered.to_batch()
            self.start_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if self._gathered.count:
            yield GlobalWindows.windowed_value(self._gathered.to_batch())
