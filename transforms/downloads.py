"""Fetch the images that a table names by URL."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.sources.per_process import Shared
from shardmill.steps.downloads import Downloads, Fetcher, check_network
from shardmill.transforms.steps import Merge, map_each
from shardmill.workers import monitor


class Download(beam.PTransform[Any, Any]):
    """With no `output` to keep files in, the batches hold the images: no shuffle may follow."""

    def __init__(self, allowed: str, output: str | None) -> None:
        super().__init__()
        self._allowed, self._output = allowed, output

    def expand(self, batches: PCollection[Batch]) -> Any:
        fetched = batches | beam.ParDo(_Fetch(self._allowed, self._output)).with_output_types(Batch)
        if not self._output:  # Otherwise publishing checks it, before anything is replaced.
            _ = (
                fetched
                | "Notes" >> map_each(lambda batch: Tally(notes=Counter(batch.notes)), gives=Tally)
                | beam.CombineGlobally(Merge(Tally))
                | "CheckNetwork" >> map_each(lambda tally: check_network(tally.notes), gives=Any)
            )
        return fetched


class _Fetch(beam.DoFn):
    def __init__(self, allowed: str, output: str | None) -> None:
        self._allowed, self._output = allowed, output
        self._shared = Shared[Fetcher]()
        self._monitor = monitor.current()
        self._downloads: Downloads | None = None

    def process(self, batch: Batch) -> Iterator[Batch]:
        if self._downloads is None:
            with self._monitor.working():
                self._downloads = Downloads(self._shared.get(self._open))
        yield from self._watched(self._downloads.add(batch))

    def finish_bundle(self) -> Iterator[Any]:
        if self._downloads:
            yield from map(GlobalWindows.windowed_value, self._watched(self._downloads.finish()))
        self.teardown()

    def teardown(self) -> None:
        if self._downloads:
            self._downloads.close()
        self._downloads = None

    def _open(self) -> Fetcher:
        return Fetcher(self._allowed, self._output, self._monitor.check)

    def _watched(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        while True:
            with self._monitor.working():  # Not across the yield, which runs the later steps.
                batch = next(batches, None)
            if batch is None:
                return
            yield batch
