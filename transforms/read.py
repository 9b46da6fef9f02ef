"""List a source, survey it, and read it as batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.sources import digests, listing
from shardmill.sources.base import Source, Survey, Unit
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.workers import monitor


class ListSource(beam.PTransform[Any, Any]):
    """Gives the source's units of work, spread over the workers."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        source = self._source

        def first(_: int) -> Iterator[Any]:
            return map(_tagged, listing.list_roots(source))

        def later(subtree: listing.Subtree, is_last: bool) -> Iterator[Any]:
            return map(_tagged, listing.list_subtree(subtree, source, is_last))

        def step(*arguments: Any) -> Any:
            return flat_map(*arguments, gives=Any).with_outputs("subtrees", main="units")

        rounds = [begin | beam.Create([0]) | "ListRoots" >> step(first)]
        count = listing.rounds_for(source)
        for number in range(1, count + 1):
            rounds.append(
                rounds[-1].subtrees
                | f"SpreadFolders{number}" >> beam.Reshuffle()
                | f"ListFolders{number}" >> step(later, number == count)
            )
        units = [r.units for r in rounds] | beam.Flatten() if count else rounds[0].units
        return units | "SpreadUnits" >> beam.Reshuffle()


def _tagged(found: Unit | listing.Subtree) -> Any:
    return found if isinstance(found, Unit) else beam.pvalue.TaggedOutput("subtrees", found)


class SurveySource(beam.PTransform[Any, Any]):
    """Gives one Plan: whatever depends on the whole input. `settle` has the last word on it."""

    def __init__(self, source: Source, settle: Callable[[Plan], Plan] | None = None) -> None:
        super().__init__()
        self._settle = settle
        self._source = source

    def expand(self, units: PCollection[Unit]) -> Any:
        source, settle, watcher = self._source, self._settle, monitor.current()

        def survey_unit(unit: Unit) -> Survey:
            survey = source.survey(unit)
            return replace(survey, digest=survey.digest + digests.of_files(unit.files))

        def make_plan(survey: Survey) -> Plan:
            plan = source.plan(survey)
            plan = replace(plan, digest=survey.digest + source.digest_beside_units())
            plan = settle(plan) if settle else plan
            if not plan.is_settled:
                watcher.progress.begin(plan.items, plan.noun)
            return plan

        return (
            units
            | "SurveyUnits" >> map_each(survey_unit, gives=Survey)
            | beam.CombineGlobally(Merge(Survey))
            | "MakePlan" >> map_each(make_plan, gives=Plan)
        )


class ReadSource(beam.PTransform[Any, Any]):
    """Reads units as batches. Provisional: its arguments may change."""

    def __init__(self, source: Source, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._source = source
        self._plan = plan

    def expand(self, units: PCollection[Unit]) -> Any:
        source = self._source

        def read(unit: Unit, plan: Plan) -> Iterable[Batch]:
            return () if plan.is_settled else source.read(unit, plan)

        return units | "Read" >> flat_map(read, one_of(self._plan), gives=Batch)
