"""Everything that happens to a record's image, and to the boxes and masks that follow it."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.output.destination import Destination
from shardmill.output.reuse.earlier import find_holders
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.sources.base import Source
from shardmill.steps.layouts import wanted_fields
from shardmill.transforms.images import ResizeImages, SpreadImages
from shardmill.transforms.reuse import ReuseImages


class PrepareImages(beam.PTransform[Any, Any]):
    """Takes from earlier runs what they have stored, and decodes the rest."""

    def __init__(
        self, source: Source, destination: Destination, plan: PCollection[Plan], layout: str
    ) -> None:
        super().__init__()
        self._source = source
        self._destination = destination
        self._plan = plan
        self._layout = layout

    def expand(self, records: PCollection[Batch]) -> Any:
        destination, options = self._destination, self._destination.options
        wanted = wanted_fields(self._layout, options.features)
        if self._source.has_images and (holders := find_holders(destination)):
            records = records | ReuseImages(destination, holders, self._plan, wanted)
        elif self._source.names_many_images:
            records = records | SpreadImages(self._plan if destination.continues else None)
        records = records | ResizeImages(options.images, wanted)
        # These two are imported late, since few conversions need them.
        if self._layout == "object-detection":
            from shardmill.transforms.boxes import PlaceBoxes

            records = records | PlaceBoxes(options.images)
        if options.masks or options.instance_masks:
            from shardmill.transforms.masks import StoreMasks

            records = records | StoreMasks(options)
        return records
