"""The statistics as report.json gives them. Checks and reports read these, never accumulators."""

from typing import Any, NotRequired, TypedDict

from shardmill.records.schema import WireType


class Spread(TypedDict):
    min: float
    max: float
    mean: float


class Histogram(TypedDict):
    edges: list[float]  # One more than the counts. The same in every split.
    counts: list[int]


class ImageFigures(TypedDict):
    count: int  # That decode.
    formats: dict[str, int]
    channels: dict[str, int]
    height: Spread
    width: Spread
    sizes: list[tuple[str, int]]  # The most common, as "320x240".
    mean: list[float]  # By channel, over all pixels, from 0 to 1.
    std: list[float]
    # The mean and std of each image's own channel means. Drift is measured on these.
    per_image: NotRequired[dict[str, list[float]]]


class FeatureFigures(TypedDict):
    type: WireType  # The most common, where it changes between records.
    present: int  # Records with at least one value.
    missing: int
    empty: NotRequired[int]  # Of the missing, those that hold an empty list.
    values: NotRequired[int]
    lengths: NotRequired[Spread]  # Of the lists that have a value.
    steps: NotRequired[Spread]  # For a SequenceExample's feature list.
    step_lengths: NotRequired[Spread]  # The values in each of its steps.
    # Numbers. All but `nan` and `infinite` are of the finite values.
    min: NotRequired[float]
    max: NotRequired[float]
    mean: NotRequired[float]
    std: NotRequired[float]
    median: NotRequired[float]
    zeros: NotRequired[int]
    nan: NotRequired[int]
    infinite: NotRequired[int]
    quantiles: NotRequired[list[float]]  # At 0, 0.1, … 1.
    histogram: NotRequired[Histogram]
    distinct: NotRequired[int]
    top: NotRequired[list[tuple[Any, int]]]
    bytes: NotRequired[Spread]  # Each value's size.
    image: NotRequired[ImageFigures]
    estimated: NotRequired[list[str]]  # The keys that come from a sketch, and aren't exact.


class BoxClassFigures(TypedDict):
    count: int
    records: int  # With at least one of these boxes.
    # The rest is of the valid boxes. By area in pixels, as COCO divides them:
    small: int
    medium: int
    large: int
    width: NotRequired[Spread]  # As a share of the image's.
    height: NotRequired[Spread]


class BoxFigures(BoxClassFigures):
    classes: dict[str, BoxClassFigures]  # By name, or by id where there are no names.


class MaskIdFigures(TypedDict):
    pixels: int
    records: int
    name: NotRequired[str]


class MaskFigures(TypedDict):
    count: int  # Of the class masks that hold ids.
    ids: dict[str, MaskIdFigures]


class SplitFigures(TypedDict):
    records: int
    features: dict[str, FeatureFigures]
    classes: NotRequired[dict[str, int]]  # By name, or by id where there are no names.
    boxes: NotRequired[BoxFigures]
    masks: NotRequired[MaskFigures]


Splits = dict[str, SplitFigures]
