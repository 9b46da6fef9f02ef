"""Check, resize and encode the records' images. Boxes and masks follow."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.config.convert import ConvertOptions
from shardmill.elements.history import transform_options
from shardmill.elements.records import as_dicts
from shardmill.errors import UsageError
from shardmill.output.reuse.earlier import find_holders
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.steps.base import apply_steps, steps_for
from shardmill.steps.media import MediaStep
from shardmill.transforms.downloads import Download
from shardmill.transforms.elements import RejectingTransform, Rejects, gather_records
from shardmill.transforms.reuse import ReuseImages
from shardmill.transforms.steps import flat_map, one_of
from shardmill.transforms.views import Stream, stream_of, view

_IMAGES_PER_BATCH = 64
_OPTIONS = ("resize", "fit", "image_encoding", "quality", "color", "min_box")


class ResizeImages(RejectingTransform):
    """Checks, turns upright and resizes each record's `image`, with its boxes and masks.

    Args:
        size: 224, or "WIDTHxHEIGHT". By default each image keeps its own.
        **options: fit, image_encoding, quality, color and min_box, as in `shardmill.convert`.
    """

    def __init__(self, size: Any = None, **options: Any) -> None:
        super().__init__()
        self._options = transform_options("ResizeImages", {"resize": size, **options}, _OPTIONS)

    def expand(self, records: PCollection[Any]) -> Any:
        stream, rejects = stream_of(records), Rejects(self._keeps_rejects)
        if stream is None or stream.batches is None or stream.stage != "read":
            stream = gather_records(records, rejects, {}, has_images=True)
        elif not (stream.history.has_images or stream.conversion):
            raise UsageError(
                "ResizeImages: this source has no images. A table's need image_column."
            )
        if not stream.conversion:
            given = {name: getattr(self._options, name) for name in _OPTIONS}
            options = replace(stream.history.options, **given)
            stream = replace(stream, history=replace(stream.history, options=options))
        stream = with_image_steps(stream, stream.history.options, rejects)
        return rejects.beside(view(stream, partial(as_dicts, stream.history), dict[str, Any]))


def with_image_steps(stream: Stream, options: ConvertOptions, rejects: Rejects) -> Stream:
    """`convert` takes what it can from earlier runs, and leaves its rejections for the writer."""
    batches, layout, run = stream.batches, stream.history.layout, stream.conversion
    steps = steps_for(options, layout, stream.history.media)
    if run and run.plan and run.source.has_images and (holders := find_holders(run.destination)):
        assert isinstance(steps[0], MediaStep)
        batches = batches | ReuseImages(run.destination, holders, run.plan, steps[0])
    elif run and run.source.names_many_images:
        batches = batches | SpreadImages(run.plan if run.destination.continues else None)
    if run and options.download:
        batches = batches | Download(options.download, run.destination.folder)
    batches = batches | "Steps" >> flat_map(apply_steps, steps, gives=Batch)
    return replace(stream, batches=batches if run else rejects.remove(batches), stage="resized")


class SpreadImages(beam.PTransform[Any, Any]):
    """Shares out the images that a labels file names. Only its rows cross the shuffle."""

    def __init__(self, plan: PCollection[Plan] | None = None) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, batches: PCollection[Batch]) -> Any:
        def divide(batch: Batch, plan: Plan | None) -> Iterable[Batch]:
            return () if plan and plan.is_settled else batch.divided(_IMAGES_PER_BATCH)

        small = batches | "Divide" >> flat_map(divide, one_of(self._plan), gives=Batch)
        return small | beam.Reshuffle()
