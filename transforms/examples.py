"""Serialize records as tf.train.Examples."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.elements import classes as class_ids
from shardmill.elements.records import build_with_added_keys
from shardmill.records import dicts
from shardmill.records.batch import Batch
from shardmill.records.schema import Schema
from shardmill.steps.layouts import build_in_layout
from shardmill.transforms.elements import RejectingTransform, Rejects, gather_records, side
from shardmill.transforms.images import with_image_steps
from shardmill.transforms.steps import map_each
from shardmill.transforms.views import Stream, stream_of, view


class BuildExamples(RejectingTransform):
    """Turns dicts, named tuples or beam.Rows into serialized tf.train.Examples.

    Args:
        schema: Types for some or all of the keys, such as `{"price": "float64"}`: int, float,
            float64, text, bytes, list[…] or list[list[…]] of one of them, image or skip. Other
            keys take their type from their Python values.
        classes: The class names in the order of their ids, or a file of them. Without it, a pass
            over the records finds the names that a step of yours may have made up.
    """

    def __init__(
        self,
        schema: Mapping[str, str] | None = None,
        classes: Sequence[str] | str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self._declared = dicts.parse_schema(schema or {})
        self._classes = classes

    def expand(self, records: PCollection[Any]) -> Any:
        stream, rejects = stream_of(records), Rejects(self._keeps_rejects)
        is_changed = self._declared or (self._classes is not None and stream and stream.has_ids)
        if stream is None or stream.batches is None or stream.stage == "built" or is_changed:
            stream = gather_records(records, rejects, self._declared)
        history = stream.history
        if history.has_images and stream.stage == "read":
            options = replace(history.options, resize=None, fit="stretch")
            stream = with_image_steps(stream, options, rejects)
        if self._classes is not None or (history.names_classes and not stream.has_ids):
            stream = self._numbered(stream, rejects)
        is_listed = stream.conversion and not history.options.image_column  # A table keeps its own.
        build = build_in_layout if is_listed else build_with_added_keys
        batches = stream.batches | "Serialize" >> map_each(
            build, history.layout, history.options.features, gives=Batch
        )
        return rejects.beside(view(replace(stream, batches=batches, stage="built"), _each, bytes))

    def _numbered(self, stream: Stream, rejects: Rejects) -> Stream:
        first = class_ids.first_id(stream.history.layout)

        def extend(names: set[str], schema: Schema) -> Schema:
            known = schema.labels or (None,) * first
            return replace(
                schema, labels=class_ids.extended(known, names) if names else schema.labels
            )

        def number(batch: Batch, schema: Schema) -> Batch:
            return class_ids.numbered(batch, schema.labels)

        if self._classes is None:
            schema = (
                stream.batches
                | "FindNames" >> map_each(class_ids.names_in, gives=Any)
                | beam.CombineGlobally(_union)
                | "ListClasses" >> map_each(extend, side(stream.schema), gives=Schema)
            )
        else:
            schema = Schema(labels=class_ids.given(self._classes, first))
        batches = stream.batches | "Number" >> map_each(number, side(schema), gives=Batch)
        return replace(stream, schema=schema, batches=rejects.remove(batches), has_ids=True)


def _union(sets: Iterable[Any]) -> Any:
    return set().union(*sets)


def _each(batch: Batch) -> Any:
    assert batch.examples is not None
    return batch.examples.to_pylist()
