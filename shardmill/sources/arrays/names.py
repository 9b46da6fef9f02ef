"""What the names of arrays and of their files say: split and feature."""

import posixpath
import re
from collections.abc import Iterable

from shardmill.errors import UsageError
from shardmill.messages import as_text, listed

DATA = "data"  # The feature of an array that has no name of its own.

_WORDS = "train(?:ing)?|validation|valid|val|test(?:ing)?"
_SPLIT_NAMES = (
    re.compile(rf"(?:(.*?)[_. -])??({_WORDS})(?:[_ -]?set)?(?:[_. -](.*))?", re.IGNORECASE),
    re.compile(rf"([XYxy])?((?i:{_WORDS}))([XYxy]|[A-Z][a-z]+)?"),  # Xtrain, trainY, testLabels
)


def split_and_feature(name: str) -> tuple[str | None, str]:
    """`x_train` gives (train, x), `test_labels` (test, labels), and `x` (None, x)."""
    match = next(filter(None, (pattern.fullmatch(name) for pattern in _SPLIT_NAMES)), None)
    if match is None:
        return None, name
    feature = "_".join(filter(None, (match[1], match[3])))
    return match[2].lower().removesuffix("ing"), feature or DATA


def by_split(names: Iterable[str], place: str) -> dict[str | None, dict[str, str]]:
    """Each split's features, with the name that each came from. None where no split is named."""
    splits: dict[str | None, dict[str, str]] = {}
    for name in sorted(names):
        split, feature = split_and_feature(name)
        if (twin := splits.setdefault(split, {}).setdefault(feature, name)) != name:
            raise UsageError(f"{place}: {twin} and {name} would both be {feature} in {split}.")
    if None in splits and len(splits) > 1:
        raise UsageError(
            f"{place}: some arrays are named like splits ({listed(filter(None, splits))}), but "
            f"not {listed(splits[None])}. Leave those out with --exclude, or rename them."
        )
    return splits


def stem(key: str) -> str:
    return as_text(posixpath.splitext(posixpath.basename(key))[0])


def is_numbered(key: str) -> bool:
    """`train_0007.npy` is one of many samples, while `x1_train.npy` is a whole feature."""
    return bool(re.search(r"(?:^|[_. -])\d+(?:$|[_. -])", stem(key)))
