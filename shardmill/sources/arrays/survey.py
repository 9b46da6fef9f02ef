"""What a source's arrays have in common, and the schema that follows."""

from dataclasses import dataclass, field, replace

from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.records.arrays import ArrayProfile, array_features, depends_on_values
from shardmill.records.schema import Feature
from shardmill.sources.arrays.files import SavedArray
from shardmill.sources.arrays.rows import ArrayRows

LABEL_NAMES = ("label", "labels", "y", "target", "targets", "class", "classes")


@dataclass
class ArrayProfiles:
    by_feature: dict[str, ArrayProfile] = field(default_factory=dict)

    @classmethod
    def of_file(cls, arrays: dict[str, SavedArray], file: str, encoding: str) -> "ArrayProfiles":
        return cls(
            {
                name: ArrayProfile.of([array.read()], file)
                if depends_on_values(array.dtype, array.shape, encoding)
                else ArrayProfile.unread(array.dtype, array.shape, file)
                for name, array in arrays.items()
            }
        )

    @classmethod
    def of_rows(cls, rows: ArrayRows, encoding: str) -> "ArrayProfiles":
        profiles, file = cls(), f"{rows.name} ({rows.split})" if rows.split else rows.name
        for name, array in rows.arrays.items() if rows.rows else ():
            profiles.by_feature[name] = ArrayProfile.unread(array.dtype, array.shape[1:], file)
            if depends_on_values(array.dtype, array.shape[1:], encoding):
                for stacks in replace(rows, arrays={name: array}).read():
                    profiles.merge(cls({name: ArrayProfile.of(stacks[name], file)}))
        return profiles

    def merge(self, other: "ArrayProfiles") -> "ArrayProfiles":
        for name, profile in other.by_feature.items():
            self.by_feature[name] = profile.merge(self.by_feature.get(name, ArrayProfile()))
        return self

    def features(self, encoding: str, added: dict[str, Feature]) -> dict[str, Feature]:
        """The arrays' features, and then the `added` ones, which no array may be named like."""
        features: dict[str, Feature] = {}
        groups = [array_features(*item, encoding) for item in sorted(self.by_feature.items())]
        for group in [*groups, added]:
            if clashing := sorted(features.keys() & group.keys()):
                advice = "pass --label-from none" if clashing[0] == "label" else "rename it"
                raise UsageError(
                    f"An array is named {clashing[0]}, like a feature that is added to the "
                    f"records. Leave it out with --exclude, or {advice}."
                )
            features |= group
        return features

    def label_array(self, flag: str | None) -> str:
        """The array that gives the classes that `flag` needs, where no folders do."""
        found = [
            name
            for name, profile in self.by_feature.items()
            if name.lower() in LABEL_NAMES and profile.shape in ((), (1,))
        ]
        if len(found) != 1:
            raise UsageError(
                f"{flag} needs classes: class folders, or just one array with a value for "
                f"each record and one of the names {listed(LABEL_NAMES, 10)}."
            )
        return found[0]
