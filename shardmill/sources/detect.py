"""Telling which format SOURCE holds, and refusing to guess where several fit."""

import itertools
import pkgutil
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions, registry
from shardmill.config.formats import Format
from shardmill.errors import UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.media import CODECS
from shardmill.messages import listed
from shardmill.sources.base import Sample, Source
from shardmill.sources.images.branches import Prober
from shardmill.storage.tree import File, Folder, Tree

_FILES_TO_SAMPLE = 500
# A format this much more common than another makes the other's files strays, to be skipped.
_OUTNUMBERS = 10


def source_class(format: Format) -> type[Source]:
    found: type[Source] = pkgutil.resolve_name(format.source)
    return found


def choose_format(tree: Tree, options: ConvertOptions, media: str | None = None) -> str:
    """`media` is the codec that the data set is known to have, as on a rerun."""
    formats = list(registry().formats.values())
    for format in formats:
        if source_class(format).is_implied(tree, options):
            return format.name
    if options.format:
        return options.format
    if options.image_column:  # The images outnumber the files that name them, and are no rival.
        first, *others = [format for format in formats if format.takes_option("image_column")]
        return next(iter(_sample(tree, others) if others else ()), first.name)
    fitting = [format.name for format in formats if source_class(format).fits(tree, options)]
    fitting = [name for name in fitting if not registry().formats[name].gives_way] or fitting
    if len(fitting) > 1:
        raise UsageError(
            f"{tree.roots['']} holds annotations in several formats: {listed(fitting)}. "
            f"Pass {_choices(fitting)}."
        )
    if fitting:
        return fitting[0]
    found = _sample(tree, formats)
    clips = [name for name in CODECS if name in found]
    is_meant = any(name == media or options.given(name) for name in clips)
    if not clips or is_meant or not ("images" in found or _has_photo(tree)):
        return _most_common(tree, options, formats, found)
    # However many the clips, since earlier releases read such a folder as photos.
    rest = {name: files for name, files in found.items() if name not in clips}
    try:
        return _most_common(tree, options, formats, rest)
    except UsageError as error:
        raise UsageError(f"{error}\nFor its clips, pass {_choices(clips)}.") from None


def _has_photo(tree: Tree) -> bool:
    """By name, or every clip would be opened."""

    def is_photo(tree: Tree, file: File) -> bool:
        return file.kind == "file" and file.extension in IMAGE_EXTENSIONS

    return bool(Prober(tree, is_photo).first_image(Folder("")))


def holds_table(tree: Tree) -> bool:
    """Whether any file is one in which --image-column could name images."""
    formats = registry().formats.values()
    tables = [format for format in formats if format.takes_option("image_column")]
    files = (file for file in tree.walk(Folder("")) if file.kind != "ignored")
    names = (posixpath.basename(tree.locate(file.key)) for file in files)
    return any(table.is_named(name) for name in names for table in tables) or bool(
        _sample(tree, tables)
    )


def check_added(tree: Tree, options: ConvertOptions, chosen: Format) -> None:
    """What --from names is read in SOURCE's format, which would lose another's boxes or rows."""
    for split in () if options.masks else filter(None, tree.roots):
        own = replace(tree, roots={"": tree.roots[split]}, include=(), pattern=None)
        if other := _other_format(own, options, chosen):
            raise UsageError(
                f"--from {split}={tree.roots[split]} is {other}, but SOURCE is {chosen.name}, "
                "and a run reads one format. Convert it on its own."
            )


def _other_format(tree: Tree, options: ConvertOptions, chosen: Format) -> str | None:
    formats = list(registry().formats.values())
    if chosen.is_annotated or (chosen.name, options.format) == ("images", None):
        annotated = (format for format in formats if format.is_annotated)
        fitting = [format.name for format in annotated if source_class(format).fits(tree, options)]
        if fitting or chosen.is_annotated:
            return None if chosen.name in fitting else next(iter(fitting), None)
    if options.format and not storage.is_folder(tree.roots[""]):
        return None  # --format overrules a file's name.
    names = (posixpath.basename(tree.locate(file.key)) for file in tree.walk(Folder("")))
    found = {} if any(map(chosen.is_named, names)) else _sample(tree, formats)
    return "in another format" if found and chosen.name not in found else None


def _most_common(
    tree: Tree, options: ConvertOptions, formats: Sequence[Format], found: Sample
) -> str:
    for format in reversed(formats):
        found = source_class(format).review(tree, options, found)
    first, *others = sorted(found, key=lambda name: -len(found[name]))
    if not others or (
        registry().formats[first].has_strays
        and len(found[first]) >= _OUTNUMBERS * len(found[others[0]])
    ):
        return first
    examples = listed(f"{name} ({files[0].key})" for name, files in found.items())
    raise UsageError(
        f"{tree.roots['']} holds several formats: {examples}. Pass {_choices(list(found))}."
    )


def _sample(tree: Tree, formats: Sequence[Format]) -> Sample:
    sources = {format.name: source_class(format) for format in formats}

    def formats_of(file: File) -> list[str]:
        """All that its name promises, or else the first that knows its content."""
        name = posixpath.basename(tree.locate(file.key))
        by_content = (key for key, source in sources.items() if source.recognises(tree, file))
        return [f.name for f in formats if f.is_named(name)] or [*itertools.islice(by_content, 1)]

    listing = (file for file in tree.walk_all((Folder(""),)) if file.kind != "ignored")
    files = list(itertools.islice(listing, _FILES_TO_SAMPLE))
    found: Sample = {}
    for file, names in zip(
        files, storage.overlapped(tree.roots[""], formats_of, files), strict=True
    ):
        for name in names:
            found.setdefault(name, []).append(file)
    return found


def _choices(names: Sequence[str]) -> str:
    return " or ".join(f"--format {name}" for name in names)
