"""A survey of what SQL makes of the records, once the first survey has given them types."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.records.annotations import BOXES
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.sources import changes
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.tables.source import Table
from shardmill.steps.base import apply_steps
from shardmill.steps.fixes import Fixes
from shardmill.steps.reshaping import reshaped

_NO_SUCH_CLASS = "\0"


@dataclass
class _KeptClasses:
    names: set[str] = field(default_factory=set)

    def add(self, batch: Batch) -> None:
        names = batch.origin["class_name"]
        if BOXES in batch.fields:
            names = pc.struct_field(batch.fields[BOXES].flatten(), "box_class_name")
        self.names.update(names.unique().drop_null().to_pylist())

    def merge(self, other: "_KeptClasses") -> "_KeptClasses":
        self.names |= other.names
        return self


@dataclass(frozen=True)
class SecondSurvey:
    """For tables, the derived columns and the labels. For the others, the classes that remain."""

    source: Source
    options: ConvertOptions
    fixes: Fixes | None = None

    @property
    def _tables(self) -> list[Table]:
        """None where other sources are merged with them, since SQL then sees what they share."""
        members = self.source.members or [self.source]
        return [member for member in members if isinstance(member, Table) and member.query]

    @property
    def is_needed(self) -> bool:
        if self._tables:
            return any(table.is_surveyed_twice for table in self._tables)
        return self.options.where is not None or "class_name" in (self.options.derive or ())

    def prepare(self, first: Survey) -> Any:
        """What each worker must know, or None if there is nothing to look for."""
        surveys = self._by_member(first)
        if self._tables:
            pairs = zip(self._tables, surveys, strict=True)
            return [table.sql_columns(table.among(own, surveys)) for table, own in pairs]
        if not any(name for own in surveys for _, name in own.classes):
            return None
        return reshaped(self.options, (), changes.plan(self.source, first), self.fixes)

    def survey(self, unit: Unit, prepared: Any) -> Survey:
        if self._tables and (columns := prepared[unit.member]):
            table = self._tables[unit.member]
            found = changes.watched(table, unit, lambda: table.survey_again(unit, columns))
            return Survey(details={str(unit.member): found})
        if self._tables or prepared is None:
            return Survey()
        kept = _KeptClasses()
        for read in changes.read(self.source, unit, prepared.as_read or prepared):
            for batch in apply_steps(read, prepared.steps):
                kept.add(batch)
        return Survey(details={"kept": kept})

    def plan(self, first: Survey, second: Survey) -> Plan:
        surveys = self._by_member(first)
        if "kept" not in second.details:
            both = (
                replace(own, details=own.details | second.details.get(str(n), Survey()).details)
                for n, own in enumerate(surveys)
            )
            return self._plan(first, list(both))
        # The classes that are listed even with no record are those whose ids the source gives.
        unnamed = [
            replace(own, classes=Counter((split, n and _NO_SUCH_CLASS) for split, n in own.classes))
            for own in surveys
        ]
        given = () if self.options.classes else self._plan(first, unnamed).schema.labels
        return replace(
            self._plan(first, surveys),
            kept_classes=frozenset(second.details["kept"].names),
            given_classes=frozenset(filter(None, given)),
        )

    def _by_member(self, survey: Survey) -> list[Survey]:
        numbers = range(len(self.source.members))
        return [survey.details.get(str(n), Survey()) for n in numbers] or [survey]

    def _plan(self, first: Survey, surveys: list[Survey]) -> Plan:
        merged = replace(first, details={str(n): own for n, own in enumerate(surveys)})
        return changes.plan(self.source, merged if self.source.members else surveys[0])
