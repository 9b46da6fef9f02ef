"""The statistics as report.json gives them. Checks and reports read these, never accumulators."""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from shardmill.records.schema import WireType
from shardmill.typed_json import Count


class Spread(TypedDict):
    min: float
    max: float
    mean: float


class Histogram(TypedDict):
    edges: list[float]  # One more than the counts. The same in every split.
    counts: list[Count]


class ImageFigures(TypedDict):
    count: Count  # That decode.
    formats: dict[str, Count]
    channels: dict[str, Count]
    height: Spread
    width: Spread
    sizes: list[tuple[str, Count]]  # The most common, as "320x240".
    mean: list[float]  # By channel, over all pixels, from 0 to 1.
    std: list[float]
    # The mean and std of each image's own channel means. Drift is measured on these.
    per_image: NotRequired[dict[str, list[float]]]


class AudioFigures(TypedDict):
    count: Count  # That decode.
    total_seconds: float
    seconds: Spread
    sample_rates: dict[str, Count]
    channels: dict[str, Count]


class FeatureFigures(TypedDict):
    type: WireType  # The most common, where it changes between records.
    present: Count  # Records with at least one value.
    missing: Count
    empty: NotRequired[Count]  # Of the missing, those that hold an empty list.
    values: NotRequired[Count]
    lengths: NotRequired[Spread]  # Of the lists that have a value.
    steps: NotRequired[Spread]  # For a SequenceExample's feature list.
    step_lengths: NotRequired[Spread]  # The values in each of its steps.
    # Numbers. All but `nan` and `infinite` are of the finite values.
    min: NotRequired[float]
    max: NotRequired[float]
    mean: NotRequired[float]
    std: NotRequired[float]
    median: NotRequired[float]
    zeros: NotRequired[Count]
    nan: NotRequired[Count]
    infinite: NotRequired[Count]
    quantiles: NotRequired[Annotated[list[float], Meta(min_length=1)]]  # At 0, 0.1, … 1.
    histogram: NotRequired[Histogram]
    # The values other than 0, in bins that every report shares: from, to just under, and count.
    magnitudes: NotRequired[list[tuple[float, float, Count]]]
    distinct: NotRequired[Count]
    top: NotRequired[list[tuple[int | float | str, Count]]]
    bytes: NotRequired[Spread]  # Each value's size.
    image: NotRequired[ImageFigures]
    audio: NotRequired[AudioFigures]
    estimated: NotRequired[list[str]]  # The keys that come from a sketch, and aren't exact.


class BoxClassFigures(TypedDict):
    count: Count
    records: Count  # With at least one of these boxes.
    # The rest is of the valid boxes. By area in pixels, as COCO divides them:
    small: Count
    medium: Count
    large: Count
    width: NotRequired[Spread]  # As a share of the image's.
    height: NotRequired[Spread]


class BoxFigures(BoxClassFigures):
    classes: dict[str, BoxClassFigures]  # By name, or by id where there are no names.


class MaskIdFigures(TypedDict):
    pixels: Count
    records: Count
    name: NotRequired[str]


class MaskFigures(TypedDict):
    count: Count  # Of the class masks that hold ids.
    ids: dict[str, MaskIdFigures]


class SourceSizeFigures(TypedDict):
    count: Count  # Of the records whose source image's size is known.
    height: Spread
    width: Spread
    shorter_side: Histogram  # In pixels. Its edges are a run of 1, 2, 3, 4, 6, 8, 12 and so on.


class SplitFigures(TypedDict):
    records: Count
    features: dict[str, FeatureFigures]
    classes: NotRequired[dict[str, Count]]  # By name, or by id where there are no names.
    boxes: NotRequired[BoxFigures]
    masks: NotRequired[MaskFigures]
    source_sizes: NotRequired[SourceSizeFigures]


Splits = dict[str, SplitFigures]
