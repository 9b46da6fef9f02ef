"""Recognising a folder or file that is named like a split."""

import re
from collections.abc import Collection

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import listed

_SPLIT = re.compile(
    r"(?:\w+?[_ -])?(train|val|valid|validation|test)(?:ing)?(?:[_ -]?(?:\d+|set|data|images))?"
)


def split_named(name: str) -> str | None:
    """`Train`, `training`, `train2017` and `seg_train` all give train."""
    match = _SPLIT.fullmatch(name.lower())
    return match[1] if match else None


def check_splits(own: Collection[str], options: ConvertOptions) -> None:
    """`own` are the splits that SOURCE itself has, or just train."""
    if taken := [name for name in options.from_ or () if name in own]:
        raise UsageError(f"--from names the split {listed(taken)}, which SOURCE already gives.")
    if not options.splits or options.add:  # Merged sources are checked together.
        return
    existing = {*own, *(options.from_ or ())}
    if "train" not in existing:
        raise UsageError(f"--splits divides train, but the source has only {listed(sorted(own))}.")
    if taken := [name for name in options.splits if name in existing - {"train"}]:
        advice = "Leave --splits out, or give the new split another name."
        if options.like:
            advice = f"--like {options.like} repeats its --splits, so leave out --like."
        raise UsageError(
            f"The source already has the split {listed(taken)}, and --splits only divides train. "
            + advice
        )
