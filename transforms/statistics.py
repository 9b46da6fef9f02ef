"""Statistics and findings, of a pipeline's own records or of a data set's shards."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PortableOptions
from apache_beam.pvalue import PCollection
from apache_beam.transforms.combiners import ToList
from apache_beam.transforms.window import GlobalWindows

from shardmill import storage
from shardmill.config.call import plain_path, validate_call
from shardmill.errors import UsageError
from shardmill.result import ValidateResult
from shardmill.shards.model import Chunk, ShardFile
from shardmill.transforms.shards import ReadChunks
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.validation import spool
from shardmill.validation.conclude import conclude_once
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.duplicates import Duplicates, search_partition
from shardmill.validation.embeddings.notices import find_notices
from shardmill.validation.embeddings.vectors import Embedded, embed_chunk
from shardmill.validation.findings import Finding
from shardmill.validation.preparation import make_criteria
from shardmill.validation.summary import Summary, summarize_in_helper
from shardmill.workers import monitor

_LOCAL_RUNNERS = ("DirectRunner", "FnApiRunner", "PrismRunner")


class ComputeStatistics(beam.PTransform[Any, Any]):
    """Takes serialized Examples, and gives one ValidateResult. Bad data fails nothing: see `ok`.

    The records are kept in working files until the result is known: under the pipeline's
    `temp_location`, or for a local run in the temporary folder. They count as the split `all`.

    Args:
        report: A folder for report.json, report.html, fixes.csv, stats.pb and schema.pbtxt.
        schema: What to expect: a schema.pbtxt, ours or TFDV's.
        baseline: An earlier report, to measure drift from.
        fail_on: What makes `ok` false beside errors: "warning", or findings' codes.
        ignore_drift: Features that may drift.
        model: A timm model, by name or folder, with which to find wrong labels and outliers.
        embeddings: A feature of vectors to find them with instead.
    """

    def __init__(
        self,
        *,
        report: str | os.PathLike[str] | None = None,
        schema: str | os.PathLike[str] | None = None,
        baseline: str | os.PathLike[str] | None = None,
        fail_on: str | Iterable[str] | None = None,
        ignore_drift: str | Sequence[str] | None = None,
        model: str | os.PathLike[str] | None = None,
        embeddings: str | None = None,
    ) -> None:
        super().__init__()
        given: dict[str, Any] = {
            "report": report,
            "schema": schema,
            "baseline": baseline,
            "fail_on": fail_on,
        }
        given |= {"ignore_drift": ignore_drift, "model": model, "embeddings": embeddings}
        self._options = validate_call(spool.NO_RECORDS.location, None, given).options
        self._task: PCollection[ValidationTask] | None = None
        self._embeds = self._options.embeds

    @classmethod
    def for_task(cls, task: PCollection[ValidationTask], embeds: bool = False) -> Self:
        """Internal: takes the chunks of shards, which need no copy. No task gives no result."""
        transform = cls()
        transform._task, transform._embeds = task, embeds
        return transform

    def expand(self, records: PCollection[Any]) -> Any:
        task, chunks, watcher = self._task, records, monitor.current()
        if task is None:
            task = self._spooled(records)
            chunks = task | ReadRecords()

        # Parsing and decoding share this step, so that no pixels pass between processes.
        def summarize(chunk: Chunk, task: ValidationTask) -> Iterator[Any]:
            summary, places = summarize_in_helper(chunk, task.criteria)
            watcher.progress.advance(len(chunk))
            yield summary
            yield from (beam.pvalue.TaggedOutput("places", place) for place in places)

        def search(partition: tuple[int, Iterable[Any]], task: ValidationTask) -> Duplicates:
            return search_partition(*partition, task.criteria)

        step = flat_map(summarize, one_of(task), gives=Any)
        found = chunks | "ParseAndMeasure" >> step.with_outputs("places", main="summaries")
        summary = found.summaries | "MergeSummaries" >> beam.CombineGlobally(Merge(Summary))
        # Only places are shuffled. The fingerprints stay in their files until they are searched.
        duplicates = (
            found.places
            | beam.GroupByKey()
            | "FindDuplicates" >> map_each(search, one_of(task), gives=Duplicates)
            | "MergeDuplicates" >> beam.CombineGlobally(Merge(Duplicates))
        )
        totals = [one_of(summary), one_of(duplicates)]
        if self._embeds:
            totals.append(beam.pvalue.AsList(_embedding_notices(chunks, task)))
        return task | "Conclude" >> map_each(conclude_once, *totals, gives=ValidateResult)

    def _spooled(self, records: PCollection[bytes]) -> Any:
        folder = _working_folder(records.pipeline, self._options.report)
        criteria = make_criteria(spool.NO_RECORDS, self._options, storage.join(folder, "scratch"))
        if not records.windowing.is_default():
            records = records | beam.WindowInto(GlobalWindows())
        return (
            records
            | "Spool" >> beam.ParDo(_Spool(criteria.scratch)).with_output_types(ShardFile)
            | ToList()
            | "Describe" >> map_each(spool.as_task, criteria, folder, gives=ValidationTask)
        )


def _embedding_notices(chunks: PCollection[Chunk], task: PCollection[ValidationTask]) -> Any:
    """The vectors stay in working files. Only their paths and counts are merged."""

    def embed(chunk: Chunk, task: ValidationTask) -> Embedded:
        return embed_chunk(chunk, task.criteria)

    def judge(task: ValidationTask, embedded: Embedded) -> list[Finding]:
        return find_notices(embedded, task.criteria)

    embedded = (
        chunks
        | "Embed" >> map_each(embed, one_of(task), gives=Embedded)
        | "MergeEmbedded" >> beam.CombineGlobally(Merge(Embedded))
    )
    return task | "JudgeEmbeddings" >> flat_map(judge, one_of(embedded), gives=Finding)


class ReadRecords(beam.PTransform[Any, Any]):
    """Takes a ValidationTask, and gives the chunks of its shards."""

    def expand(self, task: PCollection[ValidationTask]) -> Any:
        return (
            task
            | "ListShards" >> flat_map(lambda one: one.dataset.shards, gives=ShardFile)
            | "SpreadShards" >> beam.Reshuffle()
            | ReadChunks()
        )


class _Spool(beam.DoFn):
    """It has no side input, so every runner fuses it with its source and holds no records."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def start_bundle(self) -> None:
        self._spool = spool.Spool(self._folder)

    def process(self, record: Any) -> Iterable[ShardFile]:
        return self._spool.add(record)

    def finish_bundle(self) -> Iterable[Any]:
        return [GlobalWindows.windowed_value(part) for part in self._spool.flush()]


def _working_folder(pipeline: beam.Pipeline, report: str | None) -> str:
    """A place that every worker can reach."""
    environment = pipeline.options.view_as(PortableOptions).environment_type
    is_local = type(pipeline.runner).__name__.endswith(_LOCAL_RUNNERS) or environment == "LOOPBACK"
    temporary = pipeline.options.view_as(GoogleCloudOptions).temp_location
    if is_local and not temporary:
        folder = tempfile.mkdtemp(prefix="shardmill-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)  # A failed run leaves its files.
        return folder
    if not (shared := temporary or report):
        raise UsageError(
            "ComputeStatistics needs a folder that the workers share. Give the pipeline a "
            "--temp_location, or pass report=."
        )
    return storage.join(storage.resolve(plain_path(shared)), f".shardmill-{uuid.uuid4().hex}")
