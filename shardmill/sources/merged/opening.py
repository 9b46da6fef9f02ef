"""Opening SOURCE and each source that --add names, every one in its own format."""

from dataclasses import replace

from shardmill import storage
from shardmill.config.call import plain_path
from shardmill.config.convert import ConvertOptions, registry
from shardmill.records.schema import Labels
from shardmill.shards.manifest import Manifest
from shardmill.sources.base import Source
from shardmill.sources.merged import choices
from shardmill.sources.merged.names import name_sources
from shardmill.sources.merged.source import Merged, blaming
from shardmill.sources.opening import numbering_for, open_as
from shardmill.sources.roots import open_tree
from shardmill.sources.tables.source import Table
from shardmill.storage import mounts
from shardmill.storage.archives import inside
from shardmill.storage.tree import listing_once


@listing_once()
def open_merged(
    first: str | Source,
    output: str,
    options: ConvertOptions,
    earlier: Labels = (),
    continues: Manifest | None = None,
    media: str | None = None,
) -> Merged:
    """`first` is SOURCE: a path, or data from Python. `earlier` are the class ids to keep."""
    if isinstance(first, str):
        tree = open_tree(first, output, options)
        lead = choices.detect(tree, options, media)
    else:
        tree, lead = (
            first.tree,
            registry().formats["table" if isinstance(first, Table) else "arrays"],
        )
    places, added = list(map(plain_path, options.add)), []
    for place in places:
        with blaming(place):
            own = replace(options, from_=None)
            own_tree = open_tree(storage.resolve(place), output, own)
            own = choices.for_added(own_tree, tree, own)
            format = choices.detect_added(own_tree, own, lead)
        choices.check_same_kind(lead, format, place, options)
        added.append((own_tree, format, own))
    choices.check_apart([tree, *(each[0] for each in added)])
    formats = [lead, *(each[1] for each in added)]
    # Each numbers its classes as it would alone, and they are then joined by name.
    if isinstance(first, str):
        first = open_as(tree, lead, choices.own_options(options, lead, formats), ())
    members = [first]
    for place, (own_tree, format, own) in zip(places, added, strict=True):
        with blaming(place):
            members.append(open_as(own_tree, format, choices.own_options(own, format, formats), ()))
    folders = [
        mounts.as_unpacked(place) if inside.holds(own_tree.roots[""]) else place
        for place, (own_tree, _, _) in zip(places, added, strict=True)
    ]
    names = name_sources(folders, continues.added if continues else {})
    return Merged(
        dict(zip(names, places, strict=True)),
        options,
        numbering_for(lead, options, earlier),
        tuple(continues.splits) if continues else (),
        tuple(members),
    )
