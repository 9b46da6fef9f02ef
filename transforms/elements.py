"""Taking elements from a user's step, and dealing with those that are bad."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from shardmill.elements.history import History
from shardmill.elements.records import RecordGatherer, joined_schema, refuse_rejections
from shardmill.errors import DataError
from shardmill.messages import printable
from shardmill.records.batch import Batch
from shardmill.records.dicts import Declared
from shardmill.records.schema import Schema
from shardmill.transforms.steps import flat_map, map_each, one_of
from shardmill.transforms.views import Stream, nearest_streams

_BATCH_BYTES = 2**20


class Collector(Protocol):
    size: int  # In bytes, and above 0 once it holds anything.

    def encode(self, element: Any) -> Any:
        """Raises DataError for a bad element."""

    def add(self, encoded: Any) -> None: ...

    def to_batches(self) -> Iterator[Batch]: ...


class Rejects:
    """The bad elements of one use of a transform: kept as an output, or else fatal."""

    def __init__(self, is_kept: bool) -> None:
        self._is_kept = is_kept
        self._found: list[PCollection[Any]] = []

    def gather(self, elements: Any, start: Callable[..., Collector], *sides: Any) -> Any:
        gather = beam.ParDo(_Gather(start, self._is_kept), *sides).with_output_types(Batch)
        label = f"Gather{len(self._found)}"
        elements = elements | f"{label}Window" >> beam.WindowInto(GlobalWindows())
        return self._divide(elements, label, gather)

    def remove(self, batches: PCollection[Batch]) -> Any:
        step = flat_map(partial(_without_rejections, is_kept=self._is_kept), gives=Batch)
        return self._divide(batches, f"Rejects{len(self._found)}", step)

    def beside(self, good: PCollection[Any]) -> Any:
        if not self._is_kept:
            return good
        rejects = self._found | "Rejects" >> beam.Flatten(pipeline=good.pipeline)
        return good, rejects

    def _divide(self, elements: Any, label: str, step: Any) -> Any:
        outputs = elements | label >> step.with_outputs("rejects", main="good")
        outputs.rejects.element_type = dict[str, Any]
        self._found.append(outputs.rejects)
        return outputs.good


class RejectingTransform(beam.PTransform[Any, Any]):
    _keeps_rejects = False

    def with_rejects(self) -> Self:
        """Give `(good, rejects)`, where otherwise a bad element would fail the job.

        A reject is a dict with a `reason` and a `message`, and with its `source` or the `element`.
        """
        other = copy.copy(self)
        other._keeps_rejects = True
        return other


def gather_records(
    records: PCollection[Any], rejects: Rejects, declared: Declared, has_images: bool = False
) -> Stream:
    """Dicts as batches again, with what the transforms upstream know and a dict can't hold."""
    streams = [stream for stream in nearest_streams(records) if stream.stage != "built"]
    history = History.of_all([stream.history for stream in streams])
    if has_images:
        history = replace(history, has_images=True)
    schema = schema_of_all(records.pipeline, [stream.schema for stream in streams])
    batches = rejects.gather(records, partial(RecordGatherer, history, declared), side(schema))
    return Stream(history, schema, batches, has_ids=False)


def schema_of_all(pipeline: Any, schemas: Sequence[Any], first: Schema | None = None) -> Any:
    schemas = [first, *schemas] if first else schemas
    if all(isinstance(schema, Schema) for schema in schemas):
        return joined_schema(*schemas)
    if len(schemas) == 1:
        return schemas[0]
    join = map_each(lambda _, *each: joined_schema(*each), *map(side, schemas), gives=Schema)
    return pipeline | "Once" >> beam.Create([None]) | "JoinSchemas" >> join


def side(schema: "PCollection[Schema] | Schema") -> Any:
    return schema if isinstance(schema, Schema) else one_of(schema)


def warn(warning: str) -> None:
    logging.getLogger("shardmill").warning(printable(warning))


def _without_rejections(batch: Batch, is_kept: bool) -> Iterator[Any]:
    if not is_kept:
        refuse_rejections(batch)
    for rejection in batch.rejections:
        yield TaggedOutput("rejects", rejection.to_json())
    yield replace(batch, rejections=())


class _Gather(beam.DoFn):
    def __init__(self, start: Callable[..., Collector], keeps_rejects: bool) -> None:
        self._start = start
        self._keeps_rejects = keeps_rejects

    def start_bundle(self) -> None:
        self._collector: Collector | None = None

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        collector = self._collector = self._collector or self._start(*sides)
        try:
            encoded = collector.encode(element)
        except DataError as error:
            if not self._keeps_rejects:
                raise
            reject = {"reason": "bad_value", "message": str(error), "element": element}
            yield TaggedOutput("rejects", reject)
            return
        collector.add(encoded)
        if collector.size >= _BATCH_BYTES:
            self._collector = None
            yield from collector.to_batches()

    def finish_bundle(self) -> Iterator[Any]:
        if self._collector and self._collector.size:
            yield from map(GlobalWindows.windowed_value, self._collector.to_batches())
