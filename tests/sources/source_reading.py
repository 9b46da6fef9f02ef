"""Drives a source's plain functions as the pipeline does, without starting Beam."""

import os
import re
import shlex
from dataclasses import dataclass, field

from shardmill.config.call import convert_call
from shardmill.sources import changes
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.storage.tree import Folder


@dataclass
class Found:
    skipped: dict
    labels: tuple
    warnings: tuple
    images: dict = field(default_factory=dict)  # Path → (split, class).
    rejected: dict = field(default_factory=dict)  # Path → reason.


def read_source(folder, **options):
    call = convert_call(folder, options.pop("output", "/no/such/output"), None, options)
    source = open_source(call.source, str(call.output), call.options, ())
    units = [
        unit
        for key in source.tree.roots
        for unit in changes.cut(source, source.tree.walk(Folder(key)))
    ]
    survey = Survey()
    for unit in units:
        survey.merge(changes.survey(source, unit))
    plan = changes.plan(source, survey)
    found = Found(plan.skipped, plan.schema.labels, plan.warnings)
    for batch in (batch for unit in units for batch in source.read(unit, plan)):
        origin = (batch.origin[name].to_pylist() for name in ("source", "split", "class_name"))
        for path, split, name in zip(*origin, strict=True):
            found.images[os.fsdecode(path)] = (split, name)
        found.rejected |= {reject.source: reject.reason for reject in batch.rejections}
    assert len(found.images) + len(found.rejected) == plan.items
    return found


def suggested(flag, message):
    """The quoted value that a message gives for a flag, as a shell would pass it."""
    return shlex.split(re.search(f"{flag} ('.*?')", str(message))[1])[0]
