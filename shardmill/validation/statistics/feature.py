"""Everything measured of one feature in one split."""

from dataclasses import dataclass, field
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.records.schema import WireType
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import FeatureFigures
from shardmill.validation.statistics.audio_figures import Audio
from shardmill.validation.statistics.extent import Extent
from shardmill.validation.statistics.image_figures import Images
from shardmill.validation.statistics.numbers import Numbers
from shardmill.validation.statistics.strings import Strings


@dataclass
class ValueStatistics(Accumulator):
    """What a feature holds in the records where it has one type."""

    empty: int = 0
    lengths: Extent = field(default_factory=Extent)
    sizes: Extent = field(default_factory=Extent)
    numbers: Numbers | None = None
    strings: Strings | None = None


@dataclass
class FeatureStatistics(Accumulator):
    by_type: dict[WireType, ValueStatistics] = field(default_factory=dict)
    steps: Extent = field(default_factory=Extent)
    step_lengths: Extent = field(default_factory=Extent)
    images: Images | None = None
    audio: Audio | None = None

    @classmethod
    def of(cls, name: str, chunk: DecodedChunk, criteria: Criteria) -> "FeatureStatistics":
        columns = chunk.parsed.features[name]
        found = cls({kind: _measure(name, kind, chunk, criteria) for kind in columns})
        if (steps := chunk.parsed.steps.get(name)) is not None:
            found.steps = Extent.of(steps[steps >= 0])
            found.step_lengths = Extent.of(chunk.parsed.step_lengths[name].flatten().to_numpy())
        if name in chunk.pictures:
            found.images = Images.of(chunk.pictures[name])
        if name in chunk.sounds:
            found.audio = Audio.of(chunk.sounds[name])
        return found

    @property
    def type(self) -> WireType:
        kinds = self.by_type
        return max(kinds, key=lambda kind: (kinds[kind].lengths.count, kinds[kind].empty, kind))

    @property
    def numbers(self) -> Numbers | None:
        return self.by_type[self.type].numbers

    def figures(self, records: int, edges: list[float]) -> FeatureFigures:
        usual = self.by_type[self.type]
        lengths = sum((values.lengths for values in self.by_type.values()), Extent())
        found: dict[str, Any] = {
            "type": self.type,
            "present": lengths.count,
            "missing": records - lengths.count,
        }
        if empty := sum(values.empty for values in self.by_type.values()):
            found["empty"] = empty
        if self.steps.count:
            found["steps"] = self.steps.spread()
        if self.step_lengths.count:
            found["step_lengths"] = self.step_lengths.spread()
        if not lengths.count:
            return cast(FeatureFigures, found)
        found |= {"values": usual.lengths.total, "lengths": lengths.spread()}
        if usual.sizes.count:
            found["bytes"] = usual.sizes.spread()
        if usual.numbers:
            found |= usual.numbers.figures(edges)
        elif usual.strings:
            found |= usual.strings.figures()
        if self.audio and self.audio.frames:
            found["audio"] = self.audio.figures()
        if self.images and self.images.heights.count:
            found["image"] = self.images.figures()
            if self.images.sizes.sketches:
                found["estimated"] = [*found.get("estimated", ()), "image.sizes"]
        return cast(FeatureFigures, found)


def _measure(name: str, kind: WireType, chunk: DecodedChunk, criteria: Criteria) -> ValueStatistics:
    column = chunk.parsed.features[name][kind]
    lengths = pc.list_value_length(column).drop_null().to_numpy()
    filled = lengths[lengths > 0]
    found = ValueStatistics(len(lengths) - len(filled), Extent.of(filled))
    if kind != "bytes":
        found.numbers = _numbers(column)
        return found
    values = column.flatten()
    found.sizes = Extent.of(pc.binary_length(values).to_numpy())
    roles = criteria.roles
    if name in (*roles.images, *roles.masks, roles.raw_image, *roles.sounds):
        return found
    # That falls back on the records of another type, which are not the ones meant here.
    unpacked = chunk.number_lists(name, criteria.features)
    if unpacked is not None and all(
        unpacked is not c for c in chunk.parsed.features[name].values()
    ):
        found.numbers = _numbers(unpacked)
    else:
        found.strings = Strings.of(values, found.sizes.most)
    return found


def _numbers(lists: pa.Array) -> Numbers:
    return Numbers.of(lists.flatten().to_numpy(zero_copy_only=False))
