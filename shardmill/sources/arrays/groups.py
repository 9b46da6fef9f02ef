"""What decides an array record's split: its values, or what --group-by names."""

import re
from collections.abc import Mapping

from shardmill.errors import UsageError
from shardmill.messages import as_text, listed
from shardmill.records import binary
from shardmill.records.arrays import Array, row_contents
from shardmill.sources.arrays.arrangement import Arrangement
from shardmill.sources.groups import captured, check_rule


def by_contents(stacks: Mapping[str, Array]) -> list[bytes]:
    return list(binary.join([row_contents(stacks[name]) for name in sorted(stacks)]).to_pylist())


def by_rule(
    stacks: Mapping[str, Array], rule: str, key: str, arrangement: Arrangement
) -> list[bytes]:
    """--group-by is an array's name, or else an expression on the path of the file at `key`."""
    if rule in stacks:
        return list(row_contents(stacks[rule]).to_pylist())
    check_rule(rule)
    path, is_all_there_is = arrangement.name(key), not key or key in arrangement.joined
    if is_all_there_is or not (match := re.search(rule, path)):
        raise UsageError(
            f"--group-by {rule} gives no group for {as_text(path)}. Name one of its arrays "
            f"({listed(stacks)}), or give an expression that matches the paths in a folder."
        )
    return [captured(match)] * len(next(iter(stacks.values())))
