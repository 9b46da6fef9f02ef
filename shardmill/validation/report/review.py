"""The flagged records that the page carries, as the data for its script."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.messages import printable
from shardmill.records.spreadsheet import to_cell
from shardmill.shards.model import Dataset
from shardmill.validation.criteria import Criteria
from shardmill.validation.findings import Example, Finding
from shardmill.validation.flag_order import first_flags
from shardmill.validation.flags import read_flags
from shardmill.validation.report.model import Report
from shardmill.validation.report.previews import previews
from shardmill.validation.report.wording import shortened

MOST_ROWS = 20_000
MOST_ROW_BYTES = 8_000_000
_MOST_CHOICES = 25_000  # Of classes, and of splits.

_Flag = dict[str, Any]  # A row of FLAGS.


def review_of(report: Report, dataset: Dataset, criteria: Criteria) -> dict[str, Any] | None:
    """None if there is nothing to decide. Rows name their records by position in `records`."""
    carried = _carried(report.findings)
    if not any(carried.values()):
        return None
    records: dict[tuple[str, str, int], dict[str, Any]] = {}
    splits = {shard.name: shard.split for shard in dataset.shards}

    def position(flag: _Flag, side: str) -> int | None:
        id, shard, number = (flag[side + key] for key in ("id", "shard", "record"))
        if id is None:
            return None
        new = {"at": len(records), **_named(id), "split": printable(splits.get(shard, ""))}
        return int(records.setdefault((id, shard, number), new)["at"])

    findings, wanted = [], []
    for index, flags in sorted(carried.items()):
        finding = report.findings[index]
        rows = [_row(flag, position(flag, ""), position(flag, "twin_")) for flag in flags]
        total, proposed = _counts(finding.flags)
        lacks = proposed - sum(row["action"] != "keep" for row in rows)
        findings.append(
            {"index": index, "code": finding.code, "rows": rows, "total": total, "lacks": lacks}
        )
        feature = next((example.feature for example in finding.examples), None)
        wanted.append([_places(flag, feature or criteria.roles.main) for flag in flags])
    # What was chosen for another report must not come back in this one.
    key = hashlib.sha256(json.dumps([report.location, findings, [*records]]).encode()).hexdigest()

    # In turns, so that each finding shows its most certain records.
    in_turns = chain.from_iterable(filter(None, chain.from_iterable(zip_longest(*wanted))))
    seen = previews(dataset, criteria, in_turns)
    for (_, shard, number), record in records.items():
        del record["at"]
        record |= seen.get((shard, number), {})
    counted = (name for split in report.splits.values() for name in split.get("classes", ()))
    has_labels = criteria.roles.label or criteria.roles.class_name
    return {
        "key": key,
        "findings": findings,
        "records": list(records.values()),
        "relabel": _choices(chain(criteria.labels, counted) if has_labels else ()),
        "move": _choices(report.splits),
    }


def _carried(findings: Sequence[Finding]) -> dict[int, list[_Flag]]:
    """By a finding's index. Each gets an even share of the room that smaller ones have left."""
    waiting = sorted((f.count, index) for index, f in enumerate(findings) if f.flags)
    carried: dict[int, list[_Flag]] = {}
    rows, room = MOST_ROWS, MOST_ROW_BYTES
    for done, (_, index) in enumerate(waiting):
        sharing = len(waiting) - done
        floor, carried[index] = room - room // sharing, []
        for flag in first_flags(findings[index].flags, rows // sharing).to_pylist():
            size = len(json.dumps([flag[key] for key in ("id", "twin_id", "detail", "value")]))
            if room - size < floor:
                break
            room, rows = room - size, rows - 1
            carried[index].append(flag)
    return carried


def _counts(paths: Iterable[str]) -> tuple[int, int]:
    """Of all the rows, and of those that propose a change."""
    total = proposed = 0
    for batch in read_flags(paths):
        total += len(batch)
        proposed += pc.sum(pc.not_equal(batch["action"], pa.scalar("keep"))).as_py() or 0
    return total, proposed


def _named(text: str, most: int = 200) -> dict[str, str]:
    """As fixes.csv spells it, and as the page does where that differs."""
    cell, name = to_cell(text), shortened(printable(text), most)
    return {"cell": cell} if name == cell else {"cell": cell, "name": name}


def _choices(names: Iterable[str | None]) -> list[dict[str, str]]:
    return [_named(name) for name in sorted(set(filter(None, names)))[:_MOST_CHOICES]]


def _row(flag: _Flag, record: int | None, twin: int | None) -> dict[str, Any]:
    row = {
        "record": record,
        "twin": twin,
        "score": None if flag["score"] is None else f"{flag['score']:.3f}",
        "detail": flag["detail"] and _named(shortened(flag["detail"], 500), 500),
        "action": flag["action"] or "keep",
        "value": flag["value"] and to_cell(flag["value"]),
    }
    return {key: value for key, value in row.items() if value is not None}


def _places(flag: _Flag, feature: str | None) -> Iterator[Example]:
    for side in ("", "twin_"):
        shard, record, offset = (flag[side + key] for key in ("shard", "record", "offset"))
        if None not in (shard, record, offset):
            yield Example(shard, record, offset, detail=flag["detail"], feature=feature)
