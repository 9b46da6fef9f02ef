"""One schema for shards from several data sets, with their classes joined by name."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shardmill.errors import UsageError
from shardmill.messages import as_text, listed
from shardmill.records.schema import Labels, Schema
from shardmill.shards.compare import join_classes, new_ids
from shardmill.shards.described import differences_among, feature_of, with_stated
from shardmill.shards.model import Description
from shardmill.steps.relabel import Relabel, class_features

_ID_FIELDS = ("label", "box_label", "image/object/class/label")


@dataclass(frozen=True)
class Joined:
    stated: Schema | None = None  # Where every shard is in a manifest.
    labels: Labels = ()
    class_list: str | None = None  # The TFDS file that the labels are from.
    steps: Mapping[str, Relabel] = field(default_factory=dict)  # By shard's path.
    warnings: tuple[str, ...] = ()
    said: Sequence[Description] = ()  # By shards, of themselves.

    def named(self, inferred: Schema) -> Schema:
        """With the class names, where it is known which feature holds their ids."""
        inferred = with_stated(inferred, self.said)
        if self.labels and self.said:
            return replace(inferred, labels=self.labels)
        name = feature_of(self.class_list or "", inferred.features)
        if not (name and inferred.features[name].type == "int64"):
            return inferred
        features = dict(inferred.features)
        if (guessed := inferred.name_of("label")) and guessed != name:
            if guessed == "label":
                return inferred
            features[guessed] = replace(features[guessed], field=None)
        if name not in _ID_FIELDS:
            features[name] = replace(features[name], field="label")
        return Schema(features, self.labels)


def join(described: Sequence[Description], paths: Collection[str], earlier: Labels) -> Joined:
    """`paths` are of all the shards. OUTPUT's `earlier` ids stay, whichever folders come and go."""
    said = [each for each in described if each.schema.features and not each.manifest]
    return replace(_join(described, paths, earlier), said=said)


def _join(described: Sequence[Description], paths: Collection[str], earlier: Labels) -> Joined:
    differences = list(differences_among(described))
    for clause in (clause for found in differences for clause in found.types):
        raise UsageError(
            f"These data sets can't be joined: {clause}. Convert each by itself, or write them "
            "again with one type."
        )
    clash = next((clause for found in differences for clause in found.classes), None)
    unlisted = sorted({*paths}.difference(*(each.splits for each in described)))
    stated = None
    if not unlisted and all(each.manifest for each in described):
        stated = functools.reduce(Schema.merge, (each.schema for each in described))
    named = [each for each in described if each.schema.labels]
    if not named:
        return Joined(stated)

    lists = {each.class_lists[0] if each.class_lists else None for each in named}
    nameless = [d.folder for d in described if not d.schema.labels and _may_hold_ids(d)]
    if odd := [*unlisted, *nameless] or (len(lists) > 1 and [named[-1].folder]):
        problem = (
            f"{as_text(named[0].folder)} names its classes, and nothing says that "
            f"{as_text(odd[0])} has the same"
        )
        if clash:
            raise UsageError(f"{problem}, while {clash}. Convert each by itself.")
        warning = (
            f"{problem}, so ids are copied as they are. To keep the names, convert each alone."
        )
        return Joined(stated and replace(stated, labels=()), warnings=(warning,))

    labels, warnings, changes = named[0].schema.labels, [], dict[str, Relabel]()
    if len(described) > 1:
        labels = join_classes([earlier, *(each.schema.labels for each in named)])
    for each in named:
        if ids := new_ids(each.schema.labels, labels):
            _check_can_change(each, clash)
            changes |= dict.fromkeys(each.splits, Relabel(each.schema.labels, labels))
            moves = (f"{labels[new]!r} from {old} to {new}" for old, new in ids.items())
            warnings.append(
                f"Classes are joined by name, so in the records of {as_text(each.folder)} these "
                f"ids change: {listed(moves)}."
            )
    if others := named[0].class_lists[1:]:
        warnings.append(
            f"The classes are those of {named[0].class_lists[0]}. The names in {listed(others)} "
            "aren't kept: copy such files to OUTPUT if you need them."
        )
    stated = stated and replace(stated, labels=labels)
    return Joined(stated, labels, lists.pop(), changes, tuple(warnings))


def _may_hold_ids(described: Description) -> bool:
    return not described.manifest or bool(_id_fields(described) - {"mask"})


def _id_fields(described: Description) -> set[str]:
    return class_features(described.schema, is_built=True).keys() & {"label", "box_label", "mask"}


def _check_can_change(described: Description, clash: str | None) -> None:
    if described.manifest and not _id_fields(described):
        raise UsageError(
            f"The class ids of {as_text(described.folder)} would have to change, since "
            f"{clash or 'OUTPUT numbers them otherwise'}, but they are in no known feature. "
            "Convert each by itself, or write them again with one --classes file."
        )
