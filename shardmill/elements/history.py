"""What is known about records from the transforms that they have passed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from shardmill.config.convert import ConvertOptions
from shardmill.config.option import parse_options
from shardmill.errors import UsageError, did_you_mean


@dataclass(frozen=True)
class History:
    reader: Literal["source", "shards"] | None = None
    options: ConvertOptions = field(default_factory=ConvertOptions)  # The source's and the images'.
    layout: str = "default"
    has_images: bool = False  # Whether `image` and its annotations go through the image steps.
    media: str = "image"  # What kind of file that field is, until the media step.
    has_classes: bool = False  # Whether the source gives each record a class by name.
    adds_split: bool = False  # Whether `split` is the reader's word, which isn't stored.
    splits_by_path: bool = False

    @property
    def names_classes(self) -> bool:
        """Whether `class_name` is given an id. In a plain dict it is a feature like any other."""
        is_a_table = self.options.image_column and not self.options.label_column
        return self.has_classes or (self.has_images and not is_a_table)

    @classmethod
    def of_all(cls, histories: Sequence["History"]) -> "History":
        """Of records from several places. A source's says most, so it leads."""
        if not histories:
            return cls()
        first = min(histories, key=lambda each: (each.reader != "source", each.reader is None))
        if len(layouts := {each.layout for each in histories if each.has_images}) > 1:
            raise UsageError(
                f"Records of the layouts {' and '.join(sorted(layouts))} can't be built together. "
                "Give each source a BuildExamples of its own."
            )
        return replace(first, adds_split=any(each.adds_split for each in histories))


def transform_options(
    name: str, given: Mapping[str, Any], known: Collection[str]
) -> ConvertOptions:
    """Those of `convert`'s options that one transform takes."""
    for option in sorted(given.keys() - set(known)):
        raise UsageError(f"{name} has no option {option}.{did_you_mean(option, known)}")
    return ConvertOptions(**parse_options(ConvertOptions, given))
