"""Findings, and the bounded evidence that checks gather for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

from numpy.typing import NDArray

from shardmill.config.findings import ERRORS, NOTICES
from shardmill.messages import counted
from shardmill.validation.figures import SplitFigures

MOST_EXAMPLES = 10

Rows = Sequence[int] | NDArray[Any]  # Of one chunk, in rising order.
Detail = str | Callable[[int], str] | None  # What is wrong with them all, or with a given row.


class Mark(NamedTuple):
    """Stands for all the records of one Evidence. See `marks`."""

    place: str
    detail: str | None = None  # In place of each record's own.
    action: str | None = None


@dataclass(frozen=True)
class Example:
    """Where to see a finding for oneself."""

    shard: str
    record: int | None = None
    offset: int | None = None
    path: str | None = None  # The record's source, where it names one.
    detail: str | None = None  # What is wrong with this one, as a clause.
    feature: str | None = None  # The image feature to show beside it.
    same_as: "Example | None" = None  # The record that it repeats or contradicts.

    @property
    def byte(self) -> int | None:
        """The offset to show. It is -1 in a container whose records have no place of their own."""
        return None if self.offset == -1 else self.offset

    def sort_key(self) -> tuple[str, int, str]:
        return self.shard, -1 if self.record is None else self.record, self.detail or ""

    def to_json(self) -> dict[str, Any]:
        found = vars(self) | {
            "offset": self.byte,
            "same_as": self.same_as and self.same_as.to_json(),
        }
        return {key: value for key, value in found.items() if value is not None}

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> "Example":
        twin = found.get("same_as")
        return replace(cls(**found), same_as=cls.from_json(twin) if twin else None)


@dataclass(frozen=True)
class Change:
    """One feature's drift."""

    feature: str
    how: str  # What follows its name in a message.
    # Each side's figures, with no feature but this one, and `classes` only if it is the label.
    baseline: SplitFigures
    new: SplitFigures
    place: str | None = None  # The source file whose records these are.


@dataclass(frozen=True)
class Finding:
    code: str
    count: int
    message: str  # How many, what is wrong, and what to do.
    examples: tuple[Example, ...] = ()
    changes: tuple[Change, ...] = field(default=(), compare=False)  # For the page's charts.
    flags: tuple[str, ...] = field(default=(), compare=False)  # See `flags.read_flags`.
    marks: frozenset[Mark] = field(default=frozenset(), compare=False)  # Flags to be.

    @property
    def severity(self) -> str:
        return "error" if self.code in ERRORS else "notice" if self.code in NOTICES else "warning"

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "count": self.count,
            "message": self.message,
            "examples": [example.to_json() for example in self.examples],
        }

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> "Finding":
        examples = tuple(map(Example.from_json, found["examples"]))
        return cls(found["code"], found["count"], found["message"], examples)


@dataclass
class Evidence:
    """A count, and the first few examples in shard order: the same however it is merged.

    Make it with `DecodedChunk.evidence`, and all of its records reach fixes.csv.
    """

    count: int = 0
    examples: list[Example] = field(default_factory=list)
    rows: list[tuple[Rows, Detail]] = field(default_factory=list, compare=False)
    marks: set[Mark] = field(default_factory=set, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": []}  # They mean nothing away from their chunk.

    def add(self, count: int, examples: Iterable[Example]) -> "Evidence":
        self.count += count
        self.examples = sorted([*self.examples, *examples], key=Example.sort_key)[:MOST_EXAMPLES]
        return self

    @classmethod
    def total(cls, parts: Iterable["Evidence"]) -> "Evidence":
        return reduce(cls.merge, parts, cls())

    def merge(self, other: "Evidence") -> "Evidence":
        self.rows += other.rows
        self.marks |= other.marks
        return self.add(other.count, other.examples)

    def with_detail(self, detail: str, feature: str | None = None) -> "Evidence":
        """For a fault that shows only once all the records are in."""
        examples = (replace(e, detail=detail, feature=feature or e.feature) for e in self.examples)
        marks = {mark._replace(detail=detail) for mark in self.marks}
        return Evidence(self.count, list(examples), marks=marks)

    def proposing(self, action: str) -> "Evidence":
        """Only for a fix that is certain: fixes.csv may be applied unread."""
        marks = {mark._replace(action=action) for mark in self.marks}
        return Evidence(self.count, list(self.examples), marks=marks)

    def finding(self, code: str, message: str) -> Finding:
        return Finding(code, self.count, message, tuple(self.examples), marks=frozenset(self.marks))


def fault_findings(
    code: str, by_fault: Mapping[str, Evidence], words: Mapping[str, tuple[str, str]]
) -> Iterator[Finding]:
    """One for each fault that was found. `words` says what its records have, and what to do."""
    for fault, (what, advice) in words.items():
        if (found := by_fault.get(fault)) and found.count:
            records = counted(found.count, "record has", "records have")
            yield found.finding(code, f"{records} {what}. {advice}, and write the shards again.")


def merge_evidence(mine: dict[Any, Evidence], others: Mapping[Any, Evidence]) -> None:
    """For evidence that is kept by feature, or by some other key."""
    for key, evidence in others.items():
        mine.setdefault(key, Evidence()).merge(evidence)
