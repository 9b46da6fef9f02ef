"""Each source's format and options, and whether the sources can be read together."""

import itertools
import posixpath
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.config.convert import CONTAINERS, ConvertOptions, registry
from shardmill.config.formats import Format
from shardmill.errors import UsageError
from shardmill.media import CODECS
from shardmill.messages import as_text
from shardmill.sources.detect import choose_format, holds_table
from shardmill.sources.format_options import options_not_taken
from shardmill.sources.merged.agreement import refusal
from shardmill.storage import mounts
from shardmill.storage.tree import Folder, Tree, is_within


def for_added(tree: Tree, lead: Tree, options: ConvertOptions) -> ConvertOptions:
    """Masks that lie within SOURCE are looked for at the same place within an added source."""
    masks = options.masks and mounts.resolve(options.masks)
    if masks and is_within(masks, lead.roots[""]):
        own = storage.join(tree.roots[""], masks.removeprefix(lead.roots[""]).strip("/"))
        return replace(options, masks=own) if storage.is_folder(own) else options
    return options


def detect(tree: Tree, options: ConvertOptions, media: str | None = None) -> Format:
    """Where the options are meant for several sources, so that not all may be for this one."""
    if options.image_column and not options.format and not holds_table(tree):
        options = without(options, [*options.given("tables"), "image_column"])
    return registry().formats[choose_format(tree, options, media)]


def detect_added(tree: Tree, options: ConvertOptions, lead: Format) -> Format:
    """--format is SOURCE's. It also settles an added source that can't be told, or wouldn't fit."""
    try:
        found = detect(tree, replace(options, format=None), lead.name)
    except UsageError:
        if not options.format:
            raise
        return lead
    is_overruled = options.format == "images" and found.is_annotated
    return lead if is_overruled else found


def own_options(options: ConvertOptions, own: Format, every: Sequence[Format]) -> ConvertOptions:
    """Less those that only other sources take. One that none takes stays, to be refused."""
    taken_by_none = set.intersection(*(set(options_not_taken(each, options)) for each in every))
    options = without(options, set(options_not_taken(own, options)) - taken_by_none)
    is_told = options.format == own.name or not own.is_choice
    return options if is_told else replace(options, format=None)


def without(options: ConvertOptions, names: Collection[str]) -> ConvertOptions:
    defaults = {n: getattr(ConvertOptions, n) for n in names if n not in options.format_options}
    kept = {name: value for name, value in options.format_options.items() if name not in names}
    return replace(options, **defaults, format_options=kept)


def check_same_kind(lead: Format, other: Format, place: str, options: ConvertOptions) -> None:
    one, another = _kind(lead, options), _kind(other, options)
    if one != another:
        has_shards = lead.name in CONTAINERS or other.name in CONTAINERS
        raise refusal(
            f"SOURCE has {one} ({lead.name}), and {as_text(place)} has {another} ({other.name})",
            "Convert the other first, and merge the two data sets." if has_shards else "",
        )


def _kind(format: Format, options: ConvertOptions) -> str:
    if format.name in CONTAINERS:
        return "shards, which are copied as they are"
    if format.is_annotated:
        if options.instance_masks and format.takes_option("instance_masks"):
            return "images with boxes and --instance-masks"
        return format.noun or "images with boxes"
    if format.name in CODECS or (options.audio_column and format.takes_option("audio_column")):
        return format.name if format.name in CODECS else "audio"
    names_images = options.image_column and format.takes_option("image_column")
    return "images with no boxes" if names_images or format.takes_option("resize") else "no images"


def check_apart(trees: Sequence[Tree]) -> None:
    """No file may be read twice."""
    for outer, inner in itertools.permutations(trees, 2):
        for (top, root), (key, place) in itertools.product(
            outer.roots.items(), inner.roots.items()
        ):
            above, below = storage.identity(root), storage.identity(place)
            if not is_within(below, above):
                continue
            start = posixpath.relpath(below, above)
            keys = (file.key[len(key) :].lstrip("/") for file in inner.walk(Folder(key)))
            keys = (posixpath.normpath(posixpath.join(top, start, each)) for each in keys)
            if above == below and (not storage.is_folder(root) or any(map(outer.wants, keys))):
                raise UsageError(f"{as_text(place)} is given twice. Leave one out.")
            if any(map(outer.wants, keys)):
                pattern = shlex.quote(f"/{posixpath.join(top, start)}")
                raise UsageError(
                    as_text(
                        f"{place} lies within {root}, so it would be read twice. Leave it out of "
                        f"--add, or pass --exclude {pattern}."
                    )
                )
