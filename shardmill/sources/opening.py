"""Opening SOURCE in its format. This is where a new format is registered."""

from collections.abc import Callable

from shardmill.config.convert import BOX_FORMATS, ConvertOptions
from shardmill.records.schema import Labels
from shardmill.sources.arrays.source import Arrays
from shardmill.sources.base import Source
from shardmill.sources.box_csv.source import BoxCsv
from shardmill.sources.coco.source import Coco
from shardmill.sources.detect import choose_format
from shardmill.sources.format_options import ANNOTATED, check_options_apply
from shardmill.sources.groups import check_rule
from shardmill.sources.images.source import ImageFolder
from shardmill.sources.labels import Numbering
from shardmill.sources.masks.source import MaskedImages
from shardmill.sources.roots import open_tree
from shardmill.sources.tables.source import Table
from shardmill.sources.tfrecord.source import TFRecords
from shardmill.sources.voc.source import Voc
from shardmill.sources.yolo.source import Yolo
from shardmill.storage.tree import Tree, listing_once

_SOURCES: dict[str, Callable[[Tree, ConvertOptions, Numbering], Source]] = {
    "images": ImageFolder.open,
    "table": Table.open,
    "arrays": Arrays.open,
    "coco": Coco.open,
    "voc": Voc.open,
    "yolo": Yolo.open,
    "box-csv": BoxCsv.open,
    "masks": MaskedImages.open,  # Chosen by --masks, and not by --format.
    "tfrecord": TFRecords.open,
}


@listing_once()
def open_source(path: str, output: str, options: ConvertOptions, earlier: Labels) -> Source:
    """`earlier` are the class ids that this run must keep."""
    tree = open_tree(path, output, options)
    name = choose_format(tree, options)
    check_options_apply(name, options)
    if name in ANNOTATED:
        check_rule(options.group_by)
    first = 1 if name in BOX_FORMATS or options.layout == "imagenet" else 0
    # YOLO's numbers count the lines of a class list, so no line may be passed over.
    numbering = Numbering.open(options.classes, earlier, first, has_background=name != "yolo")
    return _SOURCES[name](tree, options, numbering)
