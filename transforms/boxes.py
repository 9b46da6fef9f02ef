"""Take each annotation's boxes to its stored image."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.imaging.settings import ImageSettings
from shardmill.records.batch import Batch
from shardmill.steps.boxes import with_boxes
from shardmill.transforms.steps import map_each


class PlaceBoxes(beam.PTransform[Any, Any]):
    """Follows the image step, so that a reused image gets its annotation as it is today."""

    def __init__(self, settings: ImageSettings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, batches: PCollection[Batch]) -> Any:
        return batches | "Place" >> map_each(with_boxes, self._settings, gives=Batch)
