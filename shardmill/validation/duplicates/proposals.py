"""What was decided for the members of sets, as files of flags."""

from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.validation.duplicates.members import Mask, Members
from shardmill.validation.duplicates.policy import Decision
from shardmill.validation.duplicates.spill import Indices, first_alike
from shardmill.validation.flags import write_flags


def write_proposals(
    members: Members, decision: Decision, is_listed: Mask, code: str, value: str | None = None
) -> list[str]:
    listed = np.flatnonzero(is_listed)
    if not len(listed):
        return []
    twins, digests = decision.twins[listed], members.rows["key"]
    # Two near copies may be joined only through others, so the weaker end speaks for both.
    scores = np.minimum(*(members.near.score_of(digests[at]) for at in (listed, twins)))
    path = write_flags(
        members.criteria.scratch,
        len(listed),
        **_whereabouts(members, listed, ""),
        **_whereabouts(members, twins, "twin_"),
        score=np.where(digests[listed] == digests[twins], 1, scores),
        detail=_details(members, code, listed, twins),
        action=pa.array(["keep", "drop"]).take(decision.is_dropped[listed].astype(np.int8)),
        value=value,
    )
    return [path]


def _whereabouts(members: Members, at: Indices, prefix: str) -> dict[str, Any]:
    rows = members.rows.take(at)
    columns = {
        "shard": _texts([name for _, name in members.shards]).take(rows["shard"].copy()),
        "record": rows["number"].copy(),
        "offset": rows["offset"].copy(),
        "id": pa.array(rows["id"].tolist(), pa.binary()),
    }
    return {prefix + name: column for name, column in columns.items()}


def _details(members: Members, code: str, listed: Indices, twins: Indices) -> pa.Array:
    """Each wording is made once."""
    facts = members.rows["label"] if code == "label_conflict" else members.splits
    firsts, which = np.unique(first_alike(facts[listed], facts[twins]), return_inverse=True)
    return _texts([members.detail(code, listed[at], twins[at]) for at in firsts]).take(which)


def _texts(texts: list[Any]) -> pa.Array:
    """A file's name need not be UTF-8."""
    return pa.array([text and text.encode("utf-8", "backslashreplace") for text in texts], "string")
