"""Anyone's serialized Examples as a Batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardmill.errors import DataError
from shardmill.records.batch import Batch, origins
from shardmill.records.examples import serialize
from shardmill.records.schema import Feature, Schema
from shardmill.shards.list_names import list_key
from shardmill.shards.parse import parse_examples
from shardmill.shards.step_columns import step_column
from shardmill.sources.shards.contents import Contents


class ExampleGatherer:
    """Its batch has no features yet, since their types depend on all the records."""

    def __init__(self) -> None:
        self.size = 0
        self._examples: list[bytes] = []

    def encode(self, element: Any) -> bytes:
        if not isinstance(element, bytes):
            raise DataError(
                f"WriteShards takes serialized Examples, not {type(element).__name__}. Put "
                "BuildExamples() before it, or call an Example's SerializeToString()."
            )
        return element

    def add(self, encoded: bytes) -> None:
        self._examples.append(encoded)
        self.size += 32 + len(encoded)

    def to_batches(self) -> Iterator[Batch]:
        records = pa.array(self._examples, pa.large_binary())
        batch = Batch(origins(len(records), split="train"), {}, Schema(), examples=records)
        if len(others := parse_examples(records).not_examples):
            problems = {
                int(row): ("not_an_example", f"{self._examples[row][:40]!r} is no Example")
                for row in others
            }
            batch = batch.with_origin(source=b"an element").reject(problems)
        yield batch


def survey(batch: Batch) -> Contents:
    return Contents.of(parse_examples(batch.examples))


def infer_schema(found: Contents, built: Schema) -> Schema:
    """`built` is what BuildExamples made upstream. It holds for the features that still fit it."""
    inferred = found.schema()
    features = dict(inferred.features)
    for name, now in inferred.features.items():
        before = built.features.get(name)
        values = found.profile.values.get((name, now.type))
        if before and before.has_steps and now.step:
            is_single = not values or values.count <= found.profile.steps[name]
            if (not values or before.type == now.type) and (is_single or before.is_list):
                features[name] = before
        elif before and values and _fits(before, now, values.longest):
            is_image = before.encoding == "image"
            features[name] = replace(now, field=before.field) if is_image else before
    return Schema(features, built.labels or inferred.labels)


def _fits(before: Feature, now: Feature, longest: int) -> bool:
    if before.type != now.type or before.step or now.step:
        return False
    if before.encoding in ("image", "tensor") and not before.is_list:
        return now.encoding == before.encoding and now.dtype == before.dtype
    return longest <= 1 or before.is_list or before.encoding == "list"


def with_columns(batch: Batch, schema: Schema) -> Batch:
    """Parses the Examples, which stay as they are."""
    parsed = parse_examples(batch.examples)
    absent = pa.nulls(len(batch))
    fields = {n: parsed.features.get(n, {}).get(f.type, absent) for n, f in schema.features.items()}
    for name in schema.feature_lists:
        try:
            fields[name] = step_column(parsed, name, schema.features[name].type)
        except ValueError as error:
            raise DataError(f"{error}. Give its steps one type.") from None
    return replace(batch, fields=fields, schema=schema)


def serialized_again(batch: Batch) -> Batch:
    """After a change to its columns."""
    lists = batch.schema.feature_lists
    for name in lists:
        if (key := list_key(name, batch.schema.features[name])) != name:
            raise DataError(
                f"{key!r} is both in the context and a feature list, so these records can only "
                "be copied as they are."
            )
    return replace(batch, examples=serialize(batch.fields, len(batch), lists))
