"""How our transforms hand batches to each other, while a user's step sees dicts or bytes.

Each transform keeps its PCollection of batches, and returns a view of it: a batched DoFn, whose
batches Beam takes apart only for a consumer of single elements. Our next transform looks behind
the view when the graph is built, so nothing depends on which steps a runner fuses.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.typehints.batch import BatchConverter

from shardmill.elements.history import History
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.records.schema import Schema
from shardmill.sources.base import Source
from shardmill.validation.gate import Gate

_ATTRIBUTE = "_shardmill_stream"


@dataclass(frozen=True)
class Conversion:
    """A run of `convert`, in which every transform knows the source and the output."""

    source: Source
    destination: Destination
    gate: Gate | None
    check: Callable[[], None] | None = None  # Must pass on a worker before anything is read.
    plan: "PCollection[Plan] | None" = None
    cut_points: "PCollection[Any] | None" = None


@dataclass(frozen=True)
class Stream:
    """What lies behind a collection that one of our transforms gave."""

    history: History
    schema: "PCollection[Schema] | Schema"  # The class list, and the features as they were read.
    batches: "PCollection[Batch] | None" = None
    stage: Literal["read", "resized", "built"] = "read"
    has_ids: bool = True  # False where a user's step may have changed the class names.
    conversion: Conversion | None = None


def mark(elements: PCollection[Any], stream: Stream) -> Any:
    setattr(elements, _ATTRIBUTE, stream)
    return elements


def stream_of(elements: PCollection[Any]) -> Stream | None:
    return getattr(elements, _ATTRIBUTE, None)


def view(stream: Stream, explode: Callable[[Batch], Iterable[Any]], element_type: Any) -> Any:
    assert stream.batches is not None
    if stream.conversion:  # It has no step of a user's, so it is spared the DoFn.
        return mark(stream.batches, stream)
    return mark(stream.batches | "View" >> beam.ParDo(_View(explode, element_type)), stream)


def nearest_streams(elements: PCollection[Any]) -> list[Stream]:
    """Those of our transforms that these elements last came from, by any way."""
    found, seen, waiting = [], set(), [elements]
    while waiting:
        current = waiting.pop(0)
        if id(current) in seen:
            continue
        seen.add(id(current))
        if stream := stream_of(current):
            found.append(stream)
        elif current.producer is not None:
            waiting += [each for each in current.producer.inputs if isinstance(each, PCollection)]
    return found


def branches(elements: PCollection[Any]) -> list[PCollection[Any]]:
    """The collections that a Flatten or a Reshuffle passed on unchanged, or else this one."""
    step = None if stream_of(elements) else elements.producer
    while step is not None and not isinstance(step.transform, beam.Flatten | beam.Reshuffle):
        step = step.parent
    if step is None or not any(output is elements for output in step.outputs.values()):
        return [elements]
    found = [branch for each in step.inputs for branch in branches(each)]
    return found if any(map(stream_of, found)) else [elements]


class _Viewed(NamedTuple):
    batch: Batch
    explode: Callable[[Batch], Iterable[Any]]


class _View(beam.DoFn):
    def __init__(self, explode: Callable[[Batch], Iterable[Any]], element_type: Any) -> None:
        self._explode = explode
        self._element_type = element_type

    @beam.DoFn.yields_batches  # type: ignore[untyped-decorator]
    def process(self, batch: Batch) -> Iterator[_Viewed]:
        if len(batch):
            yield _Viewed(batch, self._explode)

    def infer_output_type(self, input_type: Any) -> Any:
        return self._element_type


class _Converter(BatchConverter[_Viewed, Any]):
    def explode_batch(self, batch: _Viewed) -> Iterator[Any]:
        return iter(batch.explode(batch.batch))

    def get_length(self, batch: _Viewed) -> int:
        return len(batch.batch)

    def estimate_byte_size(self, batch: _Viewed) -> int:
        return batch.batch.count_bytes()


@BatchConverter.register(name="shardmill")  # type: ignore[untyped-decorator]
def _converter(element_type: type, batch_type: type) -> _Converter:
    if batch_type is not _Viewed:
        raise TypeError("the batch type is not shardmill's")
    return _Converter(batch_type, element_type)  # type: ignore[no-untyped-call]
