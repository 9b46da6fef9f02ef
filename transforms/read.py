"""List a source, survey it, and read it as batches."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill import storage
from shardmill.config.call import plain_path
from shardmill.config.convert import ConvertOptions
from shardmill.config.option import options_of
from shardmill.elements import records
from shardmill.elements.history import History, transform_options
from shardmill.output.destination import Destination
from shardmill.output.reuse import state
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.records.schema import Schema
from shardmill.shards.containers import container
from shardmill.sources import changes, digests, file_rows, listing
from shardmill.sources.arrays.source import Arrays
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.fixes_file import read_fixes
from shardmill.sources.merged.opening import open_merged
from shardmill.sources.opening import open_source
from shardmill.sources.second_survey import SecondSurvey
from shardmill.steps import class_choice
from shardmill.steps.base import apply_steps, codec_step
from shardmill.steps.fixes import MATCHED, Fixes, fixes_in, without_fixes
from shardmill.steps.image_dicts import open_images
from shardmill.steps.media import CodecStep
from shardmill.steps.reshaping import reshaped
from shardmill.transforms.after_check import AfterCheck
from shardmill.transforms.downloads import Download
from shardmill.transforms.elements import RejectingTransform, Rejects, warn
from shardmill.transforms.grouping import GroupRows, ReadSequences, count_progress
from shardmill.transforms.images import SpreadImages
from shardmill.transforms.reuse import SurveyNamedImages
from shardmill.transforms.sample import sampled
from shardmill.transforms.second_survey import SurveyAgain
from shardmill.transforms.splits import AssignSplits, FindCutPoints
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.transforms.views import Conversion, Stream, mark, view
from shardmill.workers import monitor

_GROUPS = ("source", "labels", "audio", "video", "tables", "arrays", "annotations")
_OPTIONS = (
    *(
        name
        for name, each in options_of(ConvertOptions).items()
        # The rows of these wait in OUTPUT, and here is none.
        if each.group in _GROUPS and name not in ("query", "sequence_by", "order_by")
    ),
    *("add", "fixes"),
    *("layout", "features"),
    *class_choice.OPTIONS,
    *("derive", "where"),
    *("sample", "max_per_class", "seed"),
)


class ReadSource(RejectingTransform):
    """Gives the records of anything that `convert` reads, as dicts.

    Args:
        source: A folder, a file or a glob.
        **options: `shardmill.convert`'s options for the source, its labels, tables, arrays and
            annotations, and also layout, features, seed and those that reshape records as they are
            read, such as add, fixes, keep_classes, where and sample.
    """

    def __init__(self, source: str | os.PathLike[str] | Conversion, **options: Any) -> None:
        super().__init__()
        self._source = source
        self._options = transform_options("ReadSource", options, _OPTIONS)

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        if isinstance(self._source, Conversion):
            return _read_for(self._source, begin)
        path = storage.resolve(plain_path(os.fspath(self._source)))
        source = (open_merged if self._options.add else open_source)(path, "", self._options, ())
        history, rejects = _history(source, self._options), Rejects(self._keeps_rejects)
        units = begin | ListSource(source)
        fixes = read_fixes(self._options.fixes)
        settle = partial(reshaped, self._options, (), fixes=fixes)
        plan = units | SurveySource(source, self._options, settle, fixes)
        batches = sampled(lambda label: units | label >> _ReadUnits(source, plan), self._options)
        if fixes:
            _ = batches | _WarnOfMismatches(plan)
        if self._options.download:
            batches = batches | SpreadImages() | Download(self._options.download, None)
        if opener := codec_step(self._options, source.media):
            batches = batches | "Decode" >> flat_map(apply_steps, [opener], gives=Batch)
            history = replace(history, has_images=False, has_classes=history.names_classes)
        # Files are otherwise opened late, by the next transform or for the step that looks at them.
        opens_now = self._keeps_rejects and history.has_images
        if opens_now:
            batches = batches | "Open" >> flat_map(open_images, gives=Batch)
        batches = batches | "Parse" >> map_each(records.with_real_columns, gives=Batch)
        schema = plan | "Schema" >> map_each(_announce, opener, gives=Schema)
        stream = Stream(history, schema, rejects.remove(batches))
        dicts = view(stream, partial(records.as_dicts, history), dict[str, Any])
        return rejects.beside(mark(dicts, replace(stream, batches=None)) if opens_now else dicts)


def _read_for(run: Conversion, begin: beam.pvalue.PBegin) -> Any:
    """`convert` knows its output already, so it reads nothing where that is up to date."""
    source, destination, options = run.source, run.destination, run.destination.options
    if run.check:  # A job that may run later is meant for the files as they are then.
        for member in source.members or [source]:
            vars(member).pop("opening_stamps", None)
    units = begin | ListSource(source)
    if run.check:
        units = units | "IfNotStale" >> AfterCheck(run.check)
    checks = digests.of_value(run.gate.fingerprint if run.gate else None)
    fixes = read_fixes(options.fixes)
    checks += digests.of_value(fixes.fingerprint) if fixes else 0
    settle = partial(_conclude, source, destination, checks, fixes)
    plan = units | SurveySource(source, options, settle, fixes)
    grouped = None
    if options.sequence_by:
        as_read = plan | "AsRead" >> map_each(lambda p: replace(p, steps=()), gives=Plan)
        grouped = units | "ReadRows" >> _ReadUnits(source, as_read) | GroupRows(destination, plan)

    def records_by(label: str, plan: PCollection[Plan]) -> Any:
        if grouped:
            return grouped | label >> ReadSequences(destination, plan)
        return units | label >> _ReadUnits(source, plan)

    cut_points = None
    if options.stratify:
        unfixed = plan | "WithoutFixes" >> map_each(without_fixes, gives=Plan) if fixes else plan
        listed = records_by("ReadForCutPoints", unfixed)
        cut_points = listed | FindCutPoints(destination)

    def read(label: str) -> Any:
        return records_by(label, plan) | f"{label}Splits" >> AssignSplits(options, cut_points)

    batches = sampled(read, options)
    if grouped:
        batches = count_progress(batches)
    if source.names_many_images and not options.dry_run:
        plan = batches | SurveyNamedImages(destination, plan)
    run = replace(run, plan=plan, cut_points=cut_points)
    return mark(batches, Stream(_history(source, options), Schema(), batches, conversion=run))


def _conclude(
    source: Source, destination: Destination, checks: int, fixes: Fixes | None, plan: Plan
) -> Plan:
    """The survey's last word. A table's images are yet to be looked up, so its plan stays open."""
    earlier = destination.earlier_labels
    plan = reshaped(destination.options, earlier, plan, fixes)
    if not (destination.options.map or destination.options.features):  # Those may drop a feature.
        container(destination.options.container).check(plan.schema)
    plan = replace(plan, digest=plan.digest + checks)  # Other checks must see the data again.
    is_open = destination.options.dry_run or source.names_many_images
    return plan if is_open else state.settle(plan, destination)


def _history(source: Source, options: ConvertOptions) -> History:
    source = source.members[0] if source.members else source  # They are all of one kind.
    is_of_files = source.has_images and not options.image_column
    return History(
        "source",
        options,
        source.own_layout or options.layout,
        has_images=source.has_images,
        media=source.media,
        has_classes=bool(options.label_column) or isinstance(source, Arrays),
        adds_split=True,
        splits_by_path=is_of_files or isinstance(source, Arrays),
    )


def _announce(plan: Plan, opener: CodecStep | None) -> Schema:
    for warning in plan.warnings:
        warn(warning)
    return opener.schema_after(plan.schema) if opener else plan.schema


class _WarnOfMismatches(beam.PTransform[Any, Any]):
    """For a pipeline of one's own, whose summary knows nothing of the fixes."""

    def __init__(self, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._plan = plan

    def expand(self, batches: PCollection[Batch]) -> Any:
        def tell(tally: Tally, plan: Plan) -> None:
            fixes = fixes_in(plan)
            for warning in fixes.mismatches(tally.noted(MATCHED)) if fixes else ():
                warn(warning)

        return (
            batches
            | "Notes" >> map_each(lambda batch: Tally(notes=batch.notes.copy()), gives=Tally)
            | beam.CombineGlobally(Merge(Tally))
            | "Warn" >> map_each(tell, one_of(self._plan), gives=Any)
        )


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
        spread = units | "SpreadUnits" >> beam.Reshuffle()
        return spread | "Unpack" >> map_each(pickle.loads, gives=Any)


def _tagged(found: Unit | listing.Subtree) -> Any:
    if isinstance(found, Unit):
        return pickle.dumps(found)  # Or every stage on its way would unpack its files.
    return beam.pvalue.TaggedOutput("subtrees", found)


class SurveySource(beam.PTransform[Any, Any]):
    """Gives one Plan: whatever depends on the whole input. `settle` has the last word on it."""

    def __init__(
        self,
        source: Source,
        options: ConvertOptions,
        settle: Callable[[Plan], Plan],
        fixes: Fixes | None,
    ) -> None:
        super().__init__()
        self._again = SecondSurvey(source, options, fixes)
        self._options = options
        self._settle = settle
        self._source = source

    def expand(self, units: PCollection[Unit]) -> Any:
        source, again, settle, watcher = self._source, self._again, self._settle, monitor.current()
        has_baseline, where = bool(self._options.baseline), str(self._options.where or "")

        def survey_unit(unit: Unit) -> Survey:
            survey = changes.survey(source, unit)
            if has_baseline:
                file_rows.count(source, unit, survey)
            return replace(survey, digest=survey.digest + digests.of_files(unit.files))

        def make_plan(survey: Survey, second: Survey | None = None) -> Plan:
            plan = again.plan(survey, second) if second else changes.plan(source, survey)
            plan = replace(plan, digest=survey.digest + source.digest_beside_units())
            rows = file_rows.by_name(source, survey, where) if has_baseline else {}
            if rows:  # An empty folder shows in no other digest.
                plan = replace(plan, digest=plan.digest + digests.of_value(rows))
            plan = replace(settle(plan), file_rows=rows)
            if not plan.is_settled:
                watcher.progress.begin(plan.items, plan.noun)
            return plan

        first = (
            units
            | "SurveyUnits" >> map_each(survey_unit, gives=Survey)
            | beam.CombineGlobally(Merge(Survey))
        )
        if again.is_needed:
            return units | SurveyAgain(again, first, make_plan)
        return first | "MakePlan" >> map_each(make_plan, gives=Plan)


class _ReadUnits(beam.PTransform[Any, Any]):
    def __init__(self, source: Source, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._source = source
        self._plan = plan

    def expand(self, units: PCollection[Unit]) -> Any:
        source = self._source

        def read(unit: Unit, plan: Plan) -> Iterable[Batch]:
            if not plan.is_settled:
                for batch in changes.read(source, unit, plan.as_read or plan):
                    yield from apply_steps(batch, plan.steps)

        return units | "Read" >> flat_map(read, one_of(self._plan), gives=Batch)
