"""Each record's vector and label, from a chunk to a working file and back."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardmill.imaging.channels import over_white, to_8_bits
from shardmill.imaging.encode import encode
from shardmill.imaging.errors import BadImage
from shardmill.imaging.prepare import prepare_image
from shardmill.imaging.settings import ImageSettings
from shardmill.messages import as_text
from shardmill.shards.model import Chunk
from shardmill.shards.parse import parse_examples
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.embeddings.model import BATCH, load_model
from shardmill.validation.shapes import each_value, lists, raw_images
from shardmill.validation.working_files import read_batch, write_batch
from shardmill.workers import helpers

ROWS = pa.schema(
    {
        "shard": pa.string(),
        "record": pa.int64(),
        "offset": pa.int64(),
        "id": pa.string(),
        "hash": pa.uint64(),  # Of the record, so that a sample doesn't depend on the order.
        "label": pa.string(),  # Null unless it has exactly one.
        "vector": pa.large_list(pa.float32()),
    }
)


@dataclass
class Embedded(Accumulator):
    """The working files, and what is in them."""

    paths: set[str] = field(default_factory=set)
    lengths: Counter[int] = field(default_factory=Counter)  # Of the vectors.
    labels: Counter[str] = field(default_factory=Counter)
    names: Counter[tuple[str, str]] = field(default_factory=Counter)  # As records name their ids.
    several_labels: int = 0  # Records.

    def batches(self) -> Iterator[pa.RecordBatch]:
        for path in sorted(self.paths):
            yield read_batch(path, ROWS)


def embed_chunk(chunk: Chunk, criteria: Criteria) -> Embedded:
    if not len(chunk):
        return Embedded()
    vectors = embed_images(chunk, criteria) if criteria.model else None
    return helpers.call(write_vectors, chunk, criteria, vectors)


def embed_images(chunk: Chunk, criteria: Criteria) -> pa.Array:
    """Null where there is no image to decode. Helpers decode, and this process runs the model."""
    model = load_model(criteria.model or "")
    settings = ImageSettings(
        model.size, "crop", "raw", color="gray" if model.channels == 1 else "rgb"
    )

    def decoded(rows: range) -> dict[int, NDArray[np.uint8]]:
        records = chunk.records.take(list(rows))  # A slice would be sent with all its buffer.
        try:
            found = helpers.call(_model_inputs, records, criteria, settings)
        except helpers.HelperCrashed as crash:
            if len(rows) > 1:
                return {k: v for row in rows for k, v in decoded(range(row, row + 1)).items()}
            if crash.ending == "disturbed":
                raise
            return {}
        return {rows[row]: pixels for row, pixels in found.items()}

    vectors: dict[int, NDArray[np.float32]] = {}
    for start in range(0, len(chunk), BATCH):
        if images := decoded(range(start, min(start + BATCH, len(chunk)))):
            vectors.update(zip(images, model.embed(np.stack(list(images.values()))), strict=True))
    return pa.array(map(vectors.get, range(len(chunk))), ROWS.field("vector").type)


def _model_inputs(
    records: pa.Array, criteria: Criteria, settings: ImageSettings
) -> dict[int, NDArray[np.uint8]]:
    """By row. Of a list of images, the first stands for the record."""
    parsed = parse_examples(records)
    if criteria.roles.images:
        files = each_value(parsed, criteria.roles.images[0])
    else:
        raw = raw_images(parsed, criteria)
        files = ((image.row, _as_png(image.pixels)) for image in raw if image.pixels is not None)
    found = {}
    for row, data in dict(reversed(list(files))).items():
        try:
            image = prepare_image(data, settings)
        except BadImage:
            continue  # `undecodable_image` names it.
        found[row] = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, -1)
    return found


def _as_png(pixels: NDArray[Any]) -> bytes:
    pixels = to_8_bits(pixels)
    return encode(over_white(pixels) if pixels.shape[2] in (2, 4) else pixels, "png", 0)


def write_vectors(chunk: Chunk, criteria: Criteria, vectors: pa.Array | None = None) -> Embedded:
    """Without `vectors`, they are the stored ones."""
    chunk, found = DecodedChunk.of(chunk, criteria.roles), Embedded()
    is_wanted = np.ones(len(chunk), bool)
    is_wanted[chunk.parsed.not_examples] = False
    if vectors is None:
        vectors = chunk.number_lists(criteria.embeddings or "", criteria.features)
    else:
        is_wanted &= vectors.is_valid().to_numpy(zero_copy_only=False)
    kind = ROWS.field("vector").type
    vectors = pa.nulls(len(chunk), kind) if vectors is None else vectors.cast(kind, safe=False)
    columns = [
        [chunk.shard.name] * len(chunk),
        chunk.numbers,
        chunk.offsets,
        chunk.origins["id"],
        [xxhash.xxh3_64_intdigest(record.as_buffer()) for record in chunk.records],
        list(_labels(chunk, criteria, found)),
        vectors,
    ]
    rows = pa.record_batch(columns, schema=ROWS).filter(is_wanted)
    path = write_batch(criteria.scratch, "vectors", rows)
    lengths = Counter(filter(None, rows["vector"].value_lengths().to_pylist()))
    labels = Counter(filter(None, rows["label"].to_pylist()))
    return replace(found, paths={path}, lengths=lengths, labels=labels)


def _labels(chunk: DecodedChunk, criteria: Criteria, found: Embedded) -> Iterator[str | None]:
    """A class's name where the data set lists them, and otherwise what the record holds."""
    roles, known = criteria.roles, criteria.labels
    both = lists(chunk.parsed, roles.label), lists(chunk.parsed, roles.class_name, "bytes")
    for ids, names in zip(*both, strict=True):
        labels = set((ids if roles.label else names) or ())
        found.several_labels += len(labels) > 1
        if len(labels) != 1:
            yield None
        elif isinstance(label := labels.pop(), bytes):
            yield as_text(label)
        elif label < 0:  # The usual mark of a record without a label.
            yield None
        elif known:
            yield known[label] if label < len(known) else None
        else:
            if names:
                found.names[str(label), as_text(names[0])] += 1
            yield str(label)
