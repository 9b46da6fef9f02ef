"""The search for unread things: at a glance before the launch, and then over the whole listing."""

import itertools
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.media import CODECS
from shardmill.messages import as_text, counted
from shardmill.sources import units
from shardmill.sources.annotated.pairs import glance, head_of, is_mask, is_picture, stem_of
from shardmill.sources.base import Reading, Source, Survey, Unit
from shardmill.sources.unread import advice, kinds
from shardmill.sources.unread.labels import Search
from shardmill.sources.unread.sightings import Sightings, placed_stem
from shardmill.storage import mounts
from shardmill.storage.tree import File, Folder, Tree

_DETAIL = "sightings"
_IMAGES_TO_TRY = 20_000
_FILES_TO_TRY = 5
_MOST_WARNINGS = 10
_WITHOUT_ANNOTATIONS = ("images", "arrays", *CODECS)


def reading_of(format: str, options: ConvertOptions) -> Reading:
    """`options` are as the user gave them."""
    paths = tuple(map(mounts.resolve, filter(None, (options.classes, options.color_map))))
    return Reading(format, options.format == format and format in ("images", *CODECS), paths)


def check_at_a_glance(tree: Tree, options: ConvertOptions, tables: Sequence[File]) -> None:
    """For a folder of images, before its tables can pass for a rival format."""
    seen = Sightings()
    for file in dict.fromkeys([*tables, *glance(tree)]):
        if kinds.may_hold_labels(file.extension) and not kinds.is_note(file.key):
            seen.add_skipped(file)
    if not seen.skipped:
        return
    listing = itertools.islice(tree.walk_all((Folder(""),)), _IMAGES_TO_TRY)
    files = list(listing) if tables else list(glance(tree))
    seen.add_images(file for file in files if is_picture(file) and file.kind != "ignored")
    seen.counts.update(dict.fromkeys(seen.skipped, 1))  # A glance may have missed some.
    is_partial = len(files) == _IMAGES_TO_TRY
    _judge(tree, seen, reading_of("images", options), is_partial, may_be_captions=True)


def check_is_supported(tree: Tree, format: str | None) -> None:
    """Name a format that has no reader, where it passes for `format`, or None fits."""
    if format and format != "yolo":  # The others' files can't be mistaken.
        return
    files = [f for f in glance(tree) if f.kind == "file" and not kinds.is_note(f.key)]
    if format:
        stems = {stem_of(file.key) for file in files if is_picture(file)}
        files = [f for f in files if f.size and f.extension == ".txt" and stem_of(f.key) in stems]
    tried = {tree.locate(f.key): f for f in files[:_FILES_TO_TRY] + files[-_FILES_TO_TRY:]}
    found = {path: kinds.format_of(path, head_of(tree, file)) for path, file in tried.items()}
    for path, name in () if format and format in found.values() else found.items():
        if name and name not in kinds.READABLE:
            alone = f" {advice.ALONE}" if format else ""
            raise UsageError(as_text(f"{path}: {advice.unsupported(name)}{alone}"))


def noting(source: Source, files: Iterable[File], cut: units.Cut) -> Iterator[Unit]:
    """The units that `cut` makes. The last one carries what was seen of the files in none."""
    seen, tree, images = Sightings(), source.tree, list[File]()
    is_annotated = bool(source.reading and source.reading.format not in _WITHOUT_ANNOTATIONS)

    def on_skip(file: File) -> None:
        seen.add_skipped(file)
        if is_annotated and _is_image(file):
            seen.add_unlabelled(tree, [file])

    def passing() -> Iterator[File]:
        for file in files:
            if is_annotated and source.has_images and _is_image(file):
                images.append(file)
                if len(images) == _IMAGES_TO_TRY:
                    seen.add_images(images)
                    images.clear()
            yield file

    last = None
    for unit in units.telling_of_skips(cut(passing()), on_skip):
        if last:
            yield last
        last = unit
    seen.add_images(images)
    seen.matched |= tree.matched
    if last or (source.reading and (len(seen.stems.values()) or seen.matched)):
        yield replace(last or Unit(()), seen=seen)


def with_sightings(source: Source, unit: Unit, survey: Survey) -> Survey:
    tree, format = source.tree, source.reading.format if source.reading else None
    seen = Sightings(matched=set(tree.matched))
    if format in _WITHOUT_ANNOTATIONS and unit.piece is None:  # Whole files, and not their rows.
        seen.add_images(unit.files)
    elif format == "yolo":  # The one format that keeps an image for which it finds no annotation.
        labelled = {placed_stem(tree, file.key) for file in unit.files if not is_picture(file)}
        images = (f for f in unit.files if is_picture(f) and stem_of(f.key) not in labelled)
        seen.add_unlabelled(tree, (f for f in images if placed_stem(tree, f.key) not in labelled))
    survey.details[_DETAIL] = seen.merge(unit.seen) if unit.seen else seen
    return survey


def share_matches(sources: Sequence[Source], surveys: Sequence[Survey]) -> None:
    """Among merged sources, a pattern need only match in one."""
    seen = (survey.details.get(_DETAIL, Sightings()).matched for survey in surveys)
    matched = set().union(*seen, *(source.tree.matched for source in sources))
    for source in sources:
        source.tree.matched.update(matched)


def conclude(source: Source, survey: Survey) -> list[str]:
    """The warnings. Raises UsageError where labels would be lost."""
    tree, seen = source.tree, survey.details.get(_DETAIL, Sightings())
    warnings = [
        as_text(
            f"{flag} {shlex.quote(pattern)} matches nothing. Patterns match the paths of files "
            "below SOURCE and the names of arrays, never records. Correct it, or leave it out."
        )
        for flag, patterns in (("--include", tree.include), ("--exclude", tree.exclude))
        for pattern in patterns
        if (flag, pattern) not in seen.matched and (flag, pattern) not in tree.matched
    ]
    if not source.reading:
        return warnings
    has_captions = "captions" in survey.details and survey.details["captions"].are_stored
    warnings += _judge(tree, seen, source.reading, may_be_captions=has_captions)
    texts = dict(seen.by_extension()).get(".txt", []) if has_captions else []
    paths = [tree.locate(file.key) for file in texts if not kinds.is_note(file.key)]
    if lone := sorted(set(paths) - set(source.reading.option_files)):
        count = counted(seen.counts[".txt"] - len(texts) + len(lone), ".txt file")
        warnings.append(f"Skipped {count} with no image beside it, such as {as_text(lone[0])}.")
    return warnings


def check_no_mask(tree: Tree, image: File, ending: str) -> None:
    key = posixpath.splitext(image.key)[0] + ending
    if image.key and storage.exists(tree.locate(key)) and tree.wants(key):
        raise UsageError(
            f"{tree.locate(key)} looks like a mask, and would be stored as an image. "
            f"To pair the masks, pass --masks {shlex.quote(tree.roots[''])}. To store them "
            "as images, pass --format images."
        )


def _judge(
    tree: Tree,
    seen: Sightings,
    reading: Reading,
    is_partial: bool = False,
    may_be_captions: bool = False,
) -> list[str]:
    is_unlabelled = reading.format in _WITHOUT_ANNOTATIONS
    found = list(Search(tree, seen, is_unlabelled, reading.option_files, is_partial).unread())
    # The format itself tells of an image that it skips, whose annotation goes with it.
    found = [u for u in found if not (u.is_sidecar and u.format == reading.format)]
    if may_be_captions:  # The folder of images tells of those, once it has paired them.
        found = [u for u in found if u.format or not u.is_sidecar or u.files[0].extension != ".txt"]
    lost = [unread for unread in found if unread.loses_labels and not reading.is_images_alone]
    if lost:
        errors = (advice.explain(unread, tree, reading.format, True) for unread in lost)
        raise UsageError("\n".join(itertools.islice(errors, _MOST_WARNINGS)))
    return [
        advice.explain(unread, tree, reading.format, False) for unread in found[:_MOST_WARNINGS]
    ]


def _is_image(file: File) -> bool:
    return file.kind != "ignored" and is_picture(file) and not is_mask(file)
