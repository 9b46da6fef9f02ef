"""Telling, without decompressing them again, that a run on compressed tars has nothing to do."""

from shardmill import storage
from shardmill.config.call import ConvertCall
from shardmill.config.convert import registry
from shardmill.sources import digests
from shardmill.sources.base import Source
from shardmill.storage import mounts
from shardmill.storage.archives import inside


def digest_of(call: ConvertCall) -> int | None:
    """Of every file that the call names, if they are compressed tars and a few lone files."""
    options = call.options
    if not isinstance(call.source, str) or options.query or options.dry_run or options.validate:
        return None
    places = [call.source, *(options.from_ or {}).values(), *options.add]
    places += filter(None, (options.masks, options.image_root))
    archives = [mounts.archive_in(storage.resolve(place)) for place in places]
    if not all(archive and mounts.is_compressed(archive) for archive in archives):
        return None
    others = map(
        storage.resolve, filter(None, (options.classes, options.color_map, *options.fixes))
    )
    files = [*filter(None, archives), *(mounts.archive_in(path) or path for path in others)]
    return digests.of_value([call.source, *map(digests.of_path, files)])


def is_self_contained(source: Source) -> bool:
    """Not where a table or an annotation file could name an image that lies elsewhere."""
    if source.members:
        return all(map(is_self_contained, source.members))
    is_inside = all(map(inside.holds, source.tree.roots.values()))
    is_annotated = source.reading and registry().formats[source.reading.format].is_annotated
    return is_inside and not (source.names_many_images or is_annotated)
