"""A data set's audio has one rate, since a model can't tell one from another."""

import contextlib
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.records import wav
from shardmill.records.batch import Batch
from shardmill.records.columns import values_of

_TOPIC = "has the sample rate "


def note_rates(batch: Batch) -> Counter[tuple[str, str]]:
    """One record of each rate. They are read from what is stored, which --map may have changed."""
    name = batch.schema.name_of("audio") or ""
    if name not in batch.fields or batch.schema.features[name].encoding != "audio":
        return Counter()
    found: dict[int, str] = {}
    rows = zip(values_of(batch, name), batch.origin["source"], batch.origin["line"], strict=True)
    for clip, source, line in rows:
        with contextlib.suppress(ValueError):
            if isinstance(clip, pa.BinaryScalar) and clip.is_valid:
                place = as_text(source.as_py() or b"a record")
                place += f", line {line.as_py()}" if line.is_valid else ""
                rate = wav.sizes_of(memoryview(clip.as_buffer()).cast("B"))[0]
                found[rate] = min(found.get(rate, place), place)
    return Counter((f"{_TOPIC}{rate}", place) for rate, place in found.items())


def check_rates(notes: Mapping[tuple[str, str], int]) -> None:
    noted = (note for note in notes if note[0].startswith(_TOPIC))
    places = {
        int(topic.removeprefix(_TOPIC)): place for topic, place in sorted(noted, reverse=True)
    }
    if len(places) > 1:
        low, *_, high = sorted(places)
        raise UsageError(
            f"The clips' sample rates differ: {places[low]} has {low} Hz, and "
            f"{places[high]} has {high} Hz. To resample them all, pass --sample-rate, such as "
            f"--sample-rate {low}. Nothing was published."
        )
