"""The two shapes that most steps take: a plain function over elements, and a merge."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.workers import monitor

_END = object()


class _Watched(beam.DoFn):
    """A FlatMap that tells a local run's monitor when it fails, and stops when another has."""

    def __init__(self, function: Callable[..., Iterable[Any]]) -> None:
        self._function = function
        self._monitor = monitor.current()

    def process(self, element: Any, *arguments: Any) -> Iterator[Any]:
        with self._monitor.working():
            outputs = iter(self._function(element, *arguments))
        while True:
            # Not across the yield, which runs the steps downstream.
            with self._monitor.working():
                output = next(outputs, _END)
            if output is _END:
                return
            yield output


def flat_map(function: Callable[..., Iterable[Any]], *side_inputs: Any, gives: Any) -> Any:
    return beam.ParDo(_Watched(function), *side_inputs).with_output_types(gives)


def map_each(function: Callable[..., Any], *side_inputs: Any, gives: Any) -> Any:
    return flat_map(lambda *arguments: [function(*arguments)], *side_inputs, gives=gives)


def one_of(collection: PCollection[Any] | None) -> Any:
    """A collection's only element as a side input, or None where there is no collection."""
    return None if collection is None else beam.pvalue.AsSingleton(collection)


class Merge(beam.CombineFn):
    """Combines values that start from `empty()` and have a `merge` method."""

    def __init__(self, empty: Callable[[], Any]) -> None:
        self._empty = empty
        self._monitor = monitor.current()

    def create_accumulator(self) -> Any:
        return self._empty()

    def add_input(self, total: Any, value: Any) -> Any:
        with self._monitor.working():
            return total.merge(value)

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        merged = self._empty()
        for total in totals:
            merged = self.add_input(merged, total)
        return merged

    def extract_output(self, total: Any) -> Any:
        return total
