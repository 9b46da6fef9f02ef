"""What a source format provides. The same transforms drive every one.

tree ─ cut → units ─ survey → merged Survey ─ plan → Plan
               └─────────────── read, given the Plan → Batches
"""

import itertools
import pickle
import posixpath
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shardmill.config.convert import ConvertOptions
from shardmill.records.batch import Batch
from shardmill.records.plan import Place, Plan
from shardmill.records.schema import Schema
from shardmill.sources import digests
from shardmill.sources.labels import Numbering
from shardmill.storage.tree import File, Folder, Tree

Sample = dict[str, list[File]]  # Some of SOURCE's files, by the format that each seems to have.


@dataclass(frozen=True)
class Unit:
    """A small piece of work: some files, or a range of one."""

    files: tuple[File, ...]
    skipped: Mapping[str, int] = field(default_factory=dict)  # Files passed over, by extension.
    piece: Any = None  # Which range, in the source's own terms.
    place: Place = ((), 0)
    seen: Any = None  # What the listing showed beside the units. The core sets it.
    member: int = 0  # Which of several merged sources it is from.

    def __reduce__(self) -> tuple[Any, ...]:
        """A few bytes a file, since the local runner holds every unit in memory."""
        rest = dict(self.skipped), self.piece, self.place, self.seen, self.member
        return _unpack_unit, (self._packed, *rest)

    @cached_property
    def _packed(self) -> bytes:
        files = pickle.dumps([(file.key, file.size, file.kind, file.stamp) for file in self.files])
        return zlib.compress(files, 1)


def _unpack_unit(files: bytes, *rest: Any) -> Unit:
    unit = Unit(tuple(itertools.starmap(File, pickle.loads(zlib.decompress(files)))), *rest)
    vars(unit)["_packed"] = files
    return unit


@dataclass
class Survey:
    """What depends on the whole input. Found from listings and table text, never from pixels."""

    items: int = 0  # Images or rows. Each must end as a record or a rejection.
    bytes: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    classes: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # By split.
    sizes: dict[Place, int] = field(default_factory=dict)  # Items by unit, where order matters.
    details: dict[str, Any] = field(default_factory=dict)  # The source's own, each with merge().
    digest: int = 0  # Of the files' keys and stamps.
    # By member and key, of tables. Only a run with a baseline counts them.
    file_rows: Counter[tuple[int, str]] = field(default_factory=Counter)

    def merge(self, other: "Survey") -> "Survey":
        self.items += other.items
        self.bytes += other.bytes
        self.digest += other.digest
        self.skipped.update(other.skipped)
        self.classes.update(other.classes)
        self.sizes.update(other.sizes)
        self.file_rows.update(other.file_rows)
        for name, detail in other.details.items():
            self.details[name] = (
                self.details[name].merge(detail) if name in self.details else detail
            )
        return self

    def to_plan(
        self, noun: str, schema: Schema, warnings: Iterable[str], details: Any = None
    ) -> Plan:
        starts, before = {}, 0
        for place in sorted(self.sizes):
            starts[place] = before
            before += self.sizes[place]
        skipped = dict(self.skipped)
        return Plan(noun, self.items, self.bytes, skipped, starts, schema, (*warnings,), details)


@dataclass(frozen=True)
class Reading:
    """How a source was opened, which decides whether a file that it skips is a loss."""

    format: str
    is_images_alone: bool  # The user asked for that.
    option_files: tuple[str, ...]  # Read because an option names them.


class Source(ABC):
    """Built by the launcher, which checks the call, and then pickled to the workers."""

    tree: Tree
    # One small unit names a great many images, so its batches must be shared out again.
    names_many_images = False
    has_images = False  # Whether its records have a file for the media step, as the field `image`.
    media = "image"  # Or the name of the codec that takes those files.
    reading: Reading | None = None
    opening_stamps: Mapping[str, int] = {}  # By path, of the files that were read to open it.
    members: tuple[
        "Source", ...
    ] = ()  # Where it stands for several, which are listed in its place.

    @property
    def own_layout(self) -> str | None:
        """Where what it holds decides that, and not --layout."""
        return None

    # Detection asks these four in turn. A format needs one at most, or just its `is_named`.

    @classmethod
    def is_implied(cls, tree: Tree, options: ConvertOptions) -> bool:
        """Whether it is this format, before anything else is considered."""
        return False

    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        """Whether SOURCE as a whole looks like this format, whatever else it holds."""
        return False

    @classmethod
    def recognises(cls, tree: Tree, file: File) -> bool:
        """Whether a file that no format knows by its name is one of this format's."""
        return False

    @classmethod
    def review(cls, tree: Tree, options: ConvertOptions, found: Sample) -> Sample:
        """The sample, without the files that only accompany this format's."""
        return found

    @classmethod
    def complete(cls, tree: Tree, options: ConvertOptions) -> ConvertOptions:
        """The options, with what the source itself settles."""
        return options

    @classmethod
    @abstractmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Source": ...

    @abstractmethod
    def describe(self) -> str:
        """What was detected, in a line."""

    @abstractmethod
    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        """Divide one folder's files into units, counting those that aren't data as skipped."""

    def listed_together(self) -> tuple[Folder, ...]:
        """Where files are paired across folders: those whose files one `cut` must get, all told."""
        return ()

    @abstractmethod
    def survey(self, unit: Unit) -> Survey: ...

    @abstractmethod
    def plan(self, survey: Survey) -> Plan: ...

    @abstractmethod
    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        """The unit's Batches. An image is only named here; a later step opens it."""

    def splits(self, survey: Survey) -> set[str]:
        """Those that it gives its records, before --splits divides any."""
        return {split for split, _ in survey.classes}

    def among(self, survey: Survey, merged: Sequence[Survey]) -> Survey:
        """Its survey, with what it must know of the sources that it is merged with."""
        return survey

    def digest_beside_units(self) -> int:
        """Of all that shapes the records, other than the options, the schema and units' files."""
        names = {key: posixpath.basename(path) for key, path in self.tree.roots.items()}
        return digests.of_value([type(self).__name__, names])
