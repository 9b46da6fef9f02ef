"""Run --map's function on a conversion's records, and build the Examples of what it gives."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.elements import map_build
from shardmill.elements.map_call import Task
from shardmill.elements.map_results import map_batch
from shardmill.output.reuse.results import Index, earlier_files
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.steps.base import codec_step, steps_for
from shardmill.steps.small_boxes import DropSmallBoxes
from shardmill.transforms.downloads import Download
from shardmill.transforms.images import SpreadImages
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.transforms.views import mark, stream_of
from shardmill.workers import monitor


class MapRecords(beam.PTransform[Any, Any]):
    """Takes the place of ResizeImages and BuildExamples.

    The results wait in files until all are known, since any of them may add a class or a feature.
    """

    def expand(self, batches: PCollection[Batch]) -> Any:
        stream = stream_of(batches)
        assert stream and stream.conversion and stream.conversion.plan
        run, layout, watcher = stream.conversion, stream.history.layout, monitor.current()
        destination, options = run.destination, run.destination.options
        assert options.map
        task = Task(
            options.map, None, (DropSmallBoxes(options.min_box),) if options.min_box else ()
        )
        task = replace(task, quality=options.quality)
        if opener := codec_step(options, run.source.media):
            task = replace(task, opener=opener)
        elif run.source.has_images:
            task = Task(options.map, options.images, tuple(steps_for(options, layout)[1:]))

        def find_earlier(plan: Plan) -> Index:
            is_of_use = not (plan.is_settled or options.overwrite)
            return Index.of(earlier_files(destination) if is_of_use else [])

        def call(batch: Batch, plan: Plan, index: Index) -> Iterator[Any]:
            if plan.is_settled:
                return
            has_ids = (
                bool(task.settings) and "source_id" in batch.fields and not options.image_column
            )
            own, allowed = replace(task, has_source_ids=has_ids), options.max_rejects.of(plan.items)
            for mapped in map_batch(batch, own, plan.schema.labels, index, allowed):
                waiting, found = map_build.set_aside(mapped, destination, plan.schema)
                watcher.progress.advance(len(mapped.results.keys) + len(mapped.rest.rejections))
                yield waiting
                yield beam.pvalue.TaggedOutput("found", found)

        def decide(found: map_build.Found, plan: Plan) -> map_build.Decided:
            return map_build.decide(found, destination, layout, plan.schema)

        if run.source.names_many_images:
            batches = batches | SpreadImages(run.plan if destination.continues else None)
        if options.download:
            batches = batches | Download(options.download, destination.folder)
        plan = one_of(run.plan)
        index = run.plan | "FindEarlier" >> map_each(find_earlier, gives=Any)
        calls = flat_map(call, plan, one_of(index), gives=Any).with_outputs("found", main="waiting")
        called = batches | "Call" >> calls
        decided = (
            called.found
            | beam.CombineGlobally(Merge(map_build.Found))
            | "Decide" >> map_each(decide, plan, gives=Any)
        )
        built = called.waiting | "Build" >> flat_map(
            map_build.build, one_of(decided), destination, gives=Batch
        )
        return mark(built, replace(stream, batches=built, stage="built"))
