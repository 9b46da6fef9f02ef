"""Read, check, resize and encode the images that a batch names."""

from collections.abc import Collection, Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.imaging.settings import ImageSettings
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.steps.images import load_images
from shardmill.transforms.steps import flat_map, one_of

_IMAGES_PER_BATCH = 64


class ResizeImages(beam.PTransform[Any, Any]):
    """A bad image becomes a rejection. Provisional: its arguments may change."""

    def __init__(self, settings: ImageSettings, wanted: Collection[str] = ()) -> None:
        super().__init__()
        self._settings = settings
        self._wanted = frozenset(wanted)

    def expand(self, batches: PCollection[Batch]) -> Any:
        return batches | "Load" >> flat_map(load_images, self._settings, self._wanted, gives=Batch)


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
