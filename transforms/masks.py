"""Store each image's masks, so that they lie on the image as it is stored."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.records.batch import Batch
from shardmill.sources.masks.color_map import read_color_map
from shardmill.steps.masks import with_class_masks, with_instance_masks
from shardmill.transforms.steps import map_each


class StoreMasks(beam.PTransform[Any, Any]):
    """For --masks or --instance-masks. It follows the image step, and the box step if any."""

    def __init__(self, options: ConvertOptions) -> None:
        super().__init__()
        self._options = options

    def expand(self, batches: PCollection[Batch]) -> Any:
        options = self._options
        if options.instance_masks:
            return batches | "Draw" >> map_each(with_instance_masks, options.images, gives=Batch)
        colors = read_color_map(storage.resolve(options.color_map)) if options.color_map else None
        return batches | "Load" >> map_each(with_class_masks, options.images, colors, gives=Batch)
