"""Survey the units again, where SQL decides some of the plan."""

from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.records.plan import Plan
from shardmill.sources.base import Survey, Unit
from shardmill.sources.second_survey import SecondSurvey
from shardmill.transforms.steps import Merge, map_each, one_of


class SurveyAgain(beam.PTransform[Any, Any]):
    """Gives the Plan that `make_plan` draws from the first survey and the second."""

    def __init__(
        self,
        again: SecondSurvey,
        first: PCollection[Survey],
        make_plan: Callable[[Survey, Survey], Plan],
    ) -> None:
        super().__init__()
        self._again = again
        self._first = first
        self._make_plan = make_plan

    def expand(self, units: PCollection[Unit]) -> Any:
        prepared = self._first | "Prepare" >> map_each(self._again.prepare, gives=Any)
        second = (
            units
            | "SurveyUnits" >> map_each(self._again.survey, one_of(prepared), gives=Survey)
            | beam.CombineGlobally(Merge(Survey))
        )
        return self._first | "MakePlan" >> map_each(self._make_plan, one_of(second), gives=Plan)
