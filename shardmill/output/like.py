"""--like: what an earlier data set's manifest settles about this one, and whether they agree."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.records.schema import Feature, Labels, Schema, merge_shapes
from shardmill.shards.manifest import Manifest


@dataclass(frozen=True)
class Like:
    folder: str
    manifest: Manifest
    expected: Schema  # Its schema, without what the user's own options change.

    def conform(self, schema: Schema) -> Schema:
        """A run's schema, with the features and open sizes that its records happen to lack."""
        expected, features = self.expected.features, dict(schema.features)
        if expected and expected.keys().isdisjoint(features):
            raise self._refusal(f"has {listed(map(repr, expected))}, and this source has none")
        for name, before in expected.items():
            if name in features:
                features[name] = self._conformed(name, before, features[name])
            elif before.is_array and not before.optional:
                raise self._refusal(f"has {name!r}, which this source lacks")
            else:
                shape = None if before.length else before.shape
                features[name] = replace(before, optional=not before.is_list, shape=shape)
        labels = joined_labels(schema.labels, self.expected.labels)
        return Schema(dict(sorted(features.items())), labels)

    def check_ids(self, labels: Labels, own: Labels) -> None:
        """Some sources' ids can't be changed. OUTPUT's `own` were warned of already."""
        if (clash := first_clash(labels, self.expected.labels)) and not first_clash(
            own, self.expected.labels
        ):
            raise self._refusal(f"has {clash}, which this source numbers otherwise")

    def warnings(self, found: Schema, absent: Collection[str]) -> Iterator[str]:
        """`found` is the schema before `conform`, and `absent` the features that no record has."""
        expected = self.expected.features
        if gone := [n for n in expected if n in absent or n not in found.features]:
            yield f"No record has {listed(map(repr, gone))}, which {self.folder} lists."
        if new := sorted(found.features.keys() - self.manifest.schema.features.keys()):
            yield f"{self.folder} doesn't have {listed(map(repr, new))}."
        for name in sorted(expected.keys() & found.features.keys()):
            before, now = expected[name].shape, found.features[name].shape
            if name not in absent and merge_shapes(before, now) != before:
                yield f"{name!r} has the shape {before} in {self.folder}, but not always here."

    def _conformed(self, name: str, before: Feature, now: Feature) -> Feature:
        if before.describe_whole() != now.describe_whole():
            raise self._refusal(
                f"has {name!r} as {before.describe_whole()}, and here it is {now.describe_whole()}"
            )
        shape = merge_shapes(before.shape, now.shape)
        # A file's size, or the length of a list that no type fixes, is only what was seen.
        is_fixed = before.encoding != "image" and not before.shape_from
        if is_fixed and shape != before.shape and (before.is_array or now.length):
            raise self._refusal(
                f"has {name!r} with the shape {before.shape}, and here it is {now.shape}"
            )
        return replace(now, shape=shape)

    def _refusal(self, difference: str) -> UsageError:
        return UsageError(
            f"--like {self.folder} {difference}. Mend the source, or leave out --like. "
            "Nothing was published."
        )


def joined_labels(first: Labels, second: Labels) -> Labels:
    """All of the first ids, and those of the second whose number and name are both free."""
    taken = set(first)
    pairs = zip_longest(first, second)
    joined = [other if one is None and other not in taken else one for one, other in pairs]
    while len(joined) > len(first) and joined[-1] is None:
        joined.pop()
    return tuple(joined)


def first_clash(labels: Labels, expected: Labels) -> str | None:
    """An expected class that has another id, or whose id another class has."""
    ids = {name: number for number, name in enumerate(labels)}
    for number, (name, now) in enumerate(zip_longest(expected, labels)):
        # An id that had to name itself may be given a name.
        is_taken = now not in (name, None) and name != str(number)
        if name is not None and (is_taken or ids.get(name, number) != number):
            return f"{name!r} as id {number}"
    return None
