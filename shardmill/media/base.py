"""What a codec provides. Labels, splits, rejects and reruns come from the code that images use."""

import importlib.metadata
import importlib.util
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self

from numpy.typing import NDArray

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.records.schema import Feature

Fields = dict[str, tuple[Feature, list[Any]]]  # A value for each record.


class Stored(NamedTuple):
    """What a file became. A rerun gets it back from the old shard and its catalog."""

    # As it lies in the record: the feature's one value, or else the whole serialized FeatureList.
    data: bytes
    details: dict[str, Any]  # All else that `fields` and `notes` need. It is kept as JSON.


class Codec(ABC):
    """A frozen dataclass of the settings that shape what is stored. A rerun compares its `repr`.

    Its module is cheap to import: the libraries are imported where they are used.
    """

    name: ClassVar[str]  # Of its format, its extra and its field.
    noun: ClassVar[str]  # What messages call one file.
    extensions: ClassVar[frozenset[str]]  # With the dot, in small letters.
    libraries: ClassVar[tuple[str, ...]]  # Its extra's, each installed and imported by this name.
    stored_names: ClassVar[Mapping[str, str]] = {}  # By field, where other tools expect another.

    @classmethod
    @abstractmethod
    def of(cls, options: ConvertOptions) -> Self: ...

    @classmethod
    def sniffs(cls, head: bytes) -> bool:
        """Whether a file with another extension, or none, is one to take, by its first bytes."""
        return False

    @classmethod
    def versions(cls) -> list[str]:
        """Of its libraries. Raises where one is missing."""
        if missing := [name for name in cls.libraries if not importlib.util.find_spec(name)]:
            raise UsageError(
                f"{cls.name.capitalize()} needs {' and '.join(missing)}: "
                f"pip install 'shardmill[{cls.name}]'"
            )
        return list(map(importlib.metadata.version, cls.libraries))

    @abstractmethod
    def prepare(self, file: BinaryIO) -> Stored:
        """In a helper process, from a seekable stream. Bad content raises `BadImage`.

        Work that is long by right calls `stalls.next_image` as it makes progress.
        """

    @abstractmethod
    def fields(self, stored: Sequence[Stored]) -> Fields:
        """The value is the field `name`, or one whose Feature gives that as its `field`."""

    def notes(self, stored: Sequence[Stored]) -> Counter[tuple[str, str]]:
        """Counts for the summary, by topic and detail."""
        return Counter()

    @classmethod
    def stores(cls, feature: Feature) -> bool:
        return feature.encoding == cls.name

    @classmethod
    def decode(cls, value: Any, feature: Feature) -> NDArray[Any]:
        """For `read`. Only an encoding of the codec's own needs it, and video stores images."""
        raise NotImplementedError

    @classmethod
    def decode_tensor(cls, tf: Any, value: Any, feature: Feature) -> Any:
        """For `load`: the same, in TensorFlow's operations. `tf` is its module."""
        raise NotImplementedError
