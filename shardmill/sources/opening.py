"""Opening SOURCE in its format."""

from dataclasses import replace

from shardmill.config.convert import ConvertOptions, registry
from shardmill.records.schema import Labels
from shardmill.sources import changes
from shardmill.sources.base import Source
from shardmill.sources.detect import check_added, choose_format, source_class
from shardmill.sources.format_options import check_options_apply
from shardmill.sources.labels import Numbering
from shardmill.sources.roots import open_tree
from shardmill.sources.unread import checks as unread
from shardmill.storage.tree import listing_once


@listing_once()
def open_source(path: str, output: str, options: ConvertOptions, earlier: Labels) -> Source:
    """`earlier` are the class ids that this run must keep."""
    return changes.opened(lambda: _open(path, output, options, earlier))


def _open(path: str, output: str, options: ConvertOptions, earlier: Labels) -> Source:
    tree = open_tree(path, output, options)
    format = registry().formats[choose_format(tree, options)]
    check_added(tree, options, format)
    unread.check_is_supported(tree, format.name)
    source, reading = source_class(format), unread.reading_of(format.name, options)
    options = source.complete(tree, replace(options, format=format.name))
    check_options_apply(format.name, options)
    first = 1 if options.layout == "imagenet" else format.first_id
    numbering = Numbering.open(
        options.classes, earlier, first, has_background=format.has_background
    )
    opened = source.open(tree, options, numbering.choosing(options))
    vars(opened)["reading"] = reading  # A plug-in's class may be frozen.
    return opened
