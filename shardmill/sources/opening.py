"""Opening SOURCE in its format."""

from dataclasses import replace

from shardmill.config.convert import ConvertOptions, registry
from shardmill.config.formats import Format
from shardmill.errors import UsageError
from shardmill.records.schema import Labels
from shardmill.shards.names import container_of
from shardmill.sources import changes
from shardmill.sources.base import Source
from shardmill.sources.database.sqlite import check_is_no_database
from shardmill.sources.detect import check_added, choose_format, source_class
from shardmill.sources.format_options import check_options_apply
from shardmill.sources.labels import BACKGROUND, Numbering
from shardmill.sources.roots import open_tree
from shardmill.sources.unread import checks as unread
from shardmill.storage.archives import inside
from shardmill.storage.tree import Tree, listing_once


@listing_once()
def open_source(
    path: str, output: str, options: ConvertOptions, earlier: Labels, media: str | None = None
) -> Source:
    """`earlier` are the class ids that this run must keep, and `media` is OUTPUT's codec."""
    if not options.format:  # A plug-in's format may be stored in SQLite.
        check_is_no_database(path)
    tree = open_tree(path, output, options)
    try:
        format = choose_format(tree, options, media)
    except UsageError as error:
        if options.format or container_of(path) != "webdataset" or not inside.holds(tree.roots[""]):
            raise
        raise UsageError(f"{error}\nIf it is a tar of samples, pass --format webdataset.") from None
    return open_as(tree, registry().formats[format], options, earlier)


def open_as(tree: Tree, format: Format, options: ConvertOptions, earlier: Labels) -> Source:
    return changes.opened(lambda: _open(tree, format, options, earlier))


def numbering_for(format: Format, options: ConvertOptions, earlier: Labels) -> Numbering:
    first = 1 if options.layout == "imagenet" else format.first_id
    is_drawn = options.layout == "deeplab" and first == 1
    numbering = Numbering.open(
        options.classes,
        (None, *earlier[1:]) if is_drawn and earlier[:1] == (BACKGROUND,) else earlier,
        first,
        has_background=format.has_background,
        like=options.like,
        ignored=format.ignored_class,
    ).choosing(options)
    return numbering.naming_zero() if is_drawn else numbering


def _open(tree: Tree, format: Format, options: ConvertOptions, earlier: Labels) -> Source:
    check_added(tree, options, format)
    unread.check_is_supported(tree, format.name)
    source, reading = source_class(format), unread.reading_of(format.name, options)
    options = source.complete(tree, replace(options, format=format.name))
    check_options_apply(format.name, options)
    opened = source.open(tree, options, numbering_for(format, options, earlier))
    vars(opened)["reading"] = reading  # A plug-in's class may be frozen.
    return opened
