"""Several sources as one. Each unit is surveyed and read by the source that it was cut from."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardmill.config.convert import ConvertOptions
from shardmill.errors import DataError, UsageError
from shardmill.messages import as_text
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.records.schema import IMAGE_FILE, Schema
from shardmill.sources import changes, digests
from shardmill.sources.annotated.source import AnnotatedSource
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.labels import Numbering, lookalike_warnings
from shardmill.sources.merged import agreement
from shardmill.sources.merged.fitting import Fit
from shardmill.sources.split_names import check_splits
from shardmill.sources.tables.source import Table, keeps_no_label
from shardmill.sources.unread import checks as unread
from shardmill.steps.base import apply_steps
from shardmill.steps.carried import stored_names
from shardmill.steps.relabel import Relabel
from shardmill.storage.tree import File, Tree


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """A source's messages give paths below it, which don't say which source is meant."""
    try:
        yield
    except (UsageError, DataError) as error:
        if not place:
            raise
        raise type(error)(f"--add {as_text(place)}: {error}") from None


@dataclass
class Merged(Source):
    added: Mapping[str, str]  # Their paths by name, in the order of `members`.
    options: ConvertOptions
    numbering: Numbering
    earlier_splits: tuple[str, ...]
    members: tuple[Source, ...] = ()  # SOURCE, and then the added ones.

    def __post_init__(self) -> None:
        self.tree = self.members[0].tree
        self.has_images, self.media = self.members[0].has_images, self.members[0].media
        self.names_many_images = any(member.names_many_images for member in self.members)
        self._names, self._places = ("", *self.added), ("", *self.added.values())
        if not all(isinstance(member, Table) for member in self.members):
            for table in (member for member in self.members if isinstance(member, Table)):
                table.query = None  # SQL sees the merged records instead, as the images they are.

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> Source:
        raise TypeError("Its members are opened, each in its own format.")

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        raise TypeError("Its members are listed, each in its own tree.")

    def describe(self) -> str:
        first, *others = (member.describe() for member in self.members)
        added = zip(map(as_text, self.added), others, strict=True)
        return first + "".join(f". Added {name}: {found}" for name, found in added)

    def survey(self, unit: Unit) -> Survey:
        with blaming(self._places[unit.member]):
            own = changes.survey(self.members[unit.member], unit)
        # A file that moves to another source keeps its key and its stamp.
        digest = own.digest + digests.of_files(unit.files)
        digest *= digests.of_value(self._names[unit.member])
        details = {str(unit.member): own}
        return Survey(own.items, own.bytes, own.skipped.copy(), details=details, digest=digest)

    def plan(self, survey: Survey) -> Plan:
        surveys = [survey.details.get(str(n), Survey()) for n in range(len(self.members))]
        plans = self._own_plans(surveys)
        schemas = {
            as_text(place) or "SOURCE": plan.schema
            for place, plan in zip(self._places, plans, strict=True)
        }
        lead = self.members[0]
        are_tables = all(isinstance(member, Table) for member in self.members)
        features, warnings = agreement.join_features(schemas, are_tables)
        are_annotated = isinstance(lead, AnnotatedSource)
        labelled = {
            place: own
            for (place, own), found in zip(schemas.items(), surveys, strict=True)
            if own.labels or not keeps_no_label(found)
        }
        schema = Schema(features, agreement.join_labels(labelled, self.numbering, are_annotated))
        roles = {*features, *stored_names(schema)} if plans[0].noun == "record" else set()
        has_ids = self.options.masks or roles & {"label", "box_label", "mask"}
        if has_ids and labelled and not schema.labels:
            warnings.append(
                "No source has a list of its classes, so they can't be joined by name, and ids are "
                "copied as they are. Check that an id means the same in each."
            )
        readings, before, classes = [], 0, Survey().classes
        for number, splits in enumerate(self._split_renames(surveys)):
            plan = plans[number]
            fit = Fit(
                self._names[number],
                features,
                splits,
                plan.items,
                before,
                survey.items,
                has_paths=plan.schema.features.get("image") == IMAGE_FILE or plan.noun == "file",
                has_source_ids=are_annotated,
            )
            steps: list[Any] = [fit]
            if plan.schema.labels:  # Ids that named themselves in one source alone just stay.
                steps += [Relabel(plan.schema.labels if schema.labels else (), schema.labels)]
            readings.append((plan, steps))
            before += plan.items
            for (split, name), count in surveys[number].classes.items():
                classes[splits.get(split, split), name] += count
            warnings += (
                f"The split {old} of {as_text(self._places[number])} joins {new}."
                for old, new in splits.items()
            )
        warnings = [*self._own_warnings(plans), *warnings, *_lookalikes(schema, plans)]
        plan = replace(survey, classes=classes).to_plan(plans[0].noun, schema, warnings, readings)
        plan = replace(plan, has_run_sql=plans[0].has_run_sql, has_boxes=plans[0].has_boxes)
        if all(own.kept_classes is not None for own in plans):
            kept = frozenset(name for own in plans for name in own.kept_classes or ())
            plan = replace(plan, kept_classes=kept)
        return replace(plan, image_splits=plans[0].image_splits)

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        own, steps = plan.details[unit.member]
        with blaming(self._places[unit.member]):
            for batch in changes.read(self.members[unit.member], unit, own):
                yield from apply_steps(batch, steps)

    def digest_beside_units(self) -> int:
        own = [member.digest_beside_units() for member in self.members]
        return digests.of_value([self._names, own])

    def _own_plans(self, surveys: Sequence[Survey]) -> list[Plan]:
        unread.share_matches(self.members, surveys)
        plans = []
        for member, survey, place in zip(self.members, surveys, self._places, strict=True):
            with blaming(place):
                plans.append(changes.plan(member, member.among(survey, surveys)))
            if not survey.items:
                name = f"--add {as_text(place)}" if place else "SOURCE"
                raise UsageError(f"{name} has no {plans[-1].noun} to read, so it can't be merged.")
        return plans

    def _split_renames(self, surveys: Sequence[Survey]) -> list[dict[str, str]]:
        lead, *added = (m.splits(s) for m, s in zip(self.members, surveys, strict=True))
        options = replace(self.options, add=(), from_=None)
        renames = agreement.join_splits(added, [lead, options.splits or (), self.earlier_splits])
        every = [lead, *({r.get(s, s) for s in own} for own, r in zip(added, renames, strict=True))]
        # --splits may make a split that some source has, so long as another needs it.
        divided = [splits for splits in every if "train" in splits]
        check_splits(set.intersection(*divided) if divided else set().union(*every), options)
        return [{}, *renames]

    def _own_warnings(self, plans: Sequence[Plan]) -> Iterator[str]:
        yield from plans[0].warnings
        for place, plan in list(zip(self._places, plans, strict=True))[1:]:
            own = (warning for warning in plan.warnings if warning not in plans[0].warnings)
            yield from (f"--add {as_text(place)}: {warning}" for warning in own)


def _lookalikes(schema: Schema, plans: Sequence[Plan]) -> Iterator[str]:
    """Those that no source has told of by itself."""
    told = [warning.partition(". If ")[0] for plan in plans for warning in plan.warnings]
    found = lookalike_warnings(schema.labels, "one with --rename-class")
    return (warning for warning in found if warning.partition(". If ")[0] not in told)
