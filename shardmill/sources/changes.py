"""A source is read several times, and each time must find the same files.

Every call that drives a Source goes through here, so no format has to look out for itself. A file
is held to the stamp it had when the source was opened, or else to that in the listing.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.unread import checks as unread
from shardmill.storage.tree import File
from shardmill.storage.watch import Watch, check_unchanged


def opened(open_: Callable[[], Source]) -> Source:
    watch = Watch(lambda path: None, _is_image)
    source = watch.call(open_)
    vars(source)["opening_stamps"] = watch.stamps  # A plug-in's class may be frozen.
    return source


def cut(source: Source, files: Iterable[File]) -> Iterator[Unit]:
    listed: dict[str, int] = {}

    def cut_watched(files: Iterator[File]) -> Iterator[Unit]:
        return _watch(source, listed).iterate(lambda: source.cut(_noting(source, files, listed)))

    return unread.noting(source, files, cut_watched)


def survey(source: Source, unit: Unit) -> Survey:
    if source.members:  # Each of them comes through here.
        return source.survey(unit)
    return unread.with_sightings(source, unit, watched(source, unit, lambda: source.survey(unit)))


def watched(source: Source, unit: Unit, survey_: Callable[[], Survey]) -> Survey:
    return _watch_unit(source, unit).call(survey_)


def plan(source: Source, found: Survey) -> Plan:
    if source.members:
        return source.plan(found)
    check_unchanged(source.opening_stamps)  # Class lists and the like, which no unit opens.
    warnings = unread.conclude(source, found)
    planned = _watch(source, {}).call(lambda: source.plan(found))
    return replace(planned, warnings=(*planned.warnings, *warnings))


def read(source: Source, unit: Unit, planned: Plan) -> Iterator[Batch]:
    if source.members:
        return source.read(unit, planned)
    return _watch_unit(source, unit).iterate(lambda: source.read(unit, planned))


def _watch_unit(source: Source, unit: Unit) -> Watch:
    files = filter(_is_watched, unit.files)
    return _watch(source, {source.tree.locate(file.key): file.stamp for file in files})


def _watch(source: Source, listed: dict[str, int]) -> Watch:
    return Watch(lambda path: source.opening_stamps.get(path) or listed.get(path), _is_image)


def _noting(source: Source, files: Iterable[File], listed: dict[str, int]) -> Iterator[File]:
    for file in files:
        if _is_watched(file):
            listed[source.tree.locate(file.key)] = file.stamp
        yield file


def _is_watched(file: File) -> bool:
    return file.kind == "file" and file.extension not in IMAGE_EXTENSIONS


def _is_image(path: str) -> bool:
    """An image is read whole for one record, so it can't be a mixture."""
    return posixpath.splitext(path)[1].lower() in IMAGE_EXTENSIONS
