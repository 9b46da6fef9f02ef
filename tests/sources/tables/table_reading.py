"""Converts a table through its plain functions and the image steps, without starting Beam."""

from dataclasses import dataclass, field

from shardmill.config.call import convert_call
from shardmill.sources.base import Survey
from shardmill.sources.memory.source import open_memory
from shardmill.sources.opening import open_source
from shardmill.steps.base import apply_steps, steps_for
from shardmill.storage.tree import Folder


@dataclass
class Converted:
    labels: tuple
    warnings: list
    features: dict = field(default_factory=dict)
    rows: list = field(default_factory=list)
    splits: list = field(default_factory=list)
    groups: list = field(default_factory=list)
    rejected: list = field(default_factory=list)
    dropped: list = field(default_factory=list)

    def column(self, name):
        return [row[name] for row in self.rows]


def converted(table, scratch=None, earlier=(), **options):
    """`table` is a path, or with `scratch`, data in memory."""
    call = convert_call("." if scratch else table, "/no/such/output", None, options)
    if scratch:
        source = open_memory(table, str(scratch), call.options, earlier)
    else:
        source = open_source(call.source, str(call.output), call.options, earlier)
    units = [u for key in source.tree.roots for u in source.cut(source.tree.walk(Folder(key)))]
    survey = Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    plan = source.plan(survey)
    found = Converted(plan.schema.labels, list(plan.warnings))
    for read in (batch for unit in units for batch in source.read(unit, plan)):
        for batch in apply_steps(read, steps_for(call.options)):
            columns = {name: values.to_pylist() for name, values in batch.fields.items()}
            found.rows += [{n: c[row] for n, c in columns.items()} for row in range(len(batch))]
            found.features |= batch.schema.features
            found.splits += batch.origin["split"].to_pylist()
            found.groups += batch.origin["group"].to_pylist()
            found.rejected += map(str, batch.rejections)
            found.dropped += batch.dropped_boxes()
            found.warnings += [text for topic, text in batch.notes if topic == "warning"]
    return found
