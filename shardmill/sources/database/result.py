"""What any database's result must be like."""

from collections import Counter
from collections.abc import Sequence

from shardmill import limits
from shardmill.errors import UsageError

ONLY_READS = "--query takes one SELECT, and never writes."


def check_columns(names: Sequence[str]) -> None:
    if not names:
        raise UsageError(f"This statement gives no columns. {ONLY_READS}")
    limits.check_columns(len(names))
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"--query: {count} columns are named {name!r}. Rename them with AS.")
