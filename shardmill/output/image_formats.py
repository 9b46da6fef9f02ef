"""Which formats the stored images have, since other readers can't decode them all alike."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.records.batch import Batch
from shardmill.records.columns import leaves_of

_TOPIC = "holds the format "
_SIGNATURES = {b"\xff\xd8": "jpeg", b"\x89P": "png", b"BM": "bmp"}


def note_formats(batch: Batch) -> Counter[tuple[str, str]]:
    notes = Counter[tuple[str, str]]()
    for name, column in batch.fields.items():
        feature = batch.schema.features.get(name)
        if not feature or feature.encoding != "image":
            continue
        images = leaves_of(column)
        if pa.types.is_large_binary(images.type) or pa.types.is_binary(images.type):
            for start in pc.unique(pc.binary_slice(images, 0, 2)).drop_null().to_pylist():
                notes[_TOPIC + _SIGNATURES.get(start, "other"), name] += 1
    return notes


def noted_formats(notes: Mapping[tuple[str, str], int]) -> dict[str, set[str]]:
    """By feature."""
    formats: dict[str, set[str]] = {}
    for topic, name in notes:
        if topic.startswith(_TOPIC):
            formats.setdefault(name, set()).add(topic.removeprefix(_TOPIC))
    return formats
