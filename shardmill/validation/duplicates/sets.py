"""From fingerprints to whole sets of copies, a bounded number of records at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates import spill
from shardmill.validation.duplicates.fingerprints import EXACT, NAMED, Place
from shardmill.validation.duplicates.links import NearSets
from shardmill.validation.duplicates.members import Mask, Members
from shardmill.validation.duplicates.policy import preference
from shardmill.validation.duplicates.spill import Indices, Piece, Rows, first_alike, run_starts


def read_sets(
    places: Iterable[Place], near: NearSets, criteria: Criteria
) -> Iterator[tuple[Members, Mask]]:
    """Members, and which of them are new. The others are there again to compare these with."""
    # The training split comes first, so that it is the held-out records that count as leaked.
    ordered = sorted(places, key=lambda place: (not place.split.startswith("train"), place))
    shards = {at: n for n, at in enumerate(dict.fromkeys((p.split, p.shard) for p in ordered))}
    spans = [place.span for place in ordered]
    dtype = NAMED if any(span.id_bytes for span in spans) else EXACT

    def parts() -> Iterator[Rows]:
        read = spill.read_spans(criteria.scratch, spans, dtype)
        for place, rows in zip(ordered, read, strict=True):
            rows["shard"] = shards[place.split, place.shard]
            yield rows

    for piece in spill.in_pieces(parts(), spill.piece_count(spans, dtype), near.set_of):
        first = Members(piece[0](), list(shards), near, criteria)
        for members, is_new in _in_blocks(first, piece):
            sets = np.sort(members.sets)
            if (repeats := sets[1:] == sets[:-1]).any():
                has_copy = np.append(repeats, False) | np.append(False, repeats)
                by_set = np.argsort(members.sets, kind="stable")[has_copy]
                yield members.take(by_set), is_new[by_set]


def _in_blocks(leaders: Members, piece: Piece) -> Iterator[tuple[Members, Mask]]:
    """A set that is too large to hold is judged a block at a time, each beside its leaders."""
    if len(piece) > 1:
        # The second round finds the records made from the leaders' files, once those are known.
        for _ in range(2):
            for read in piece:
                both = _together(leaders, read())
                leaders = both.take(_leaders(both))
            if not leaders.rows["file"].any():
                break
        for read in piece:
            both = _together(leaders, read())
            yield both, ~np.isin(both.positions, leaders.positions)
    yield leaders, np.ones(len(leaders), bool)


def _together(members: Members, rows: Rows) -> Members:
    """In the order of the shards, with each record once."""
    both = replace(members, rows=spill.joined([members.rows, rows]))
    return both.take(np.unique(both.positions, return_index=True)[1])


def _leaders(members: Members) -> Indices:
    """The few on which the others' fate depends: the earliest of each kind, and the best."""
    rows, orders = members.rows, [np.arange(len(members))]
    if "id" in (rows.dtype.names or ()):
        orders.append(preference(members))
    all_kinds, leaders = first_alike(rows["key"], members.splits, rows["label"]), []
    for order in orders:
        kinds, files = all_kinds[order], rows["file"][order]
        heads = np.unique(first_alike(kinds, files))
        is_leading = np.isin(files, files[heads[_is_first_two(kinds[heads])]])
        leaders.append(order[is_leading & _is_first_two(first_alike(kinds, rows["rest"][order]))])
    return np.unique(np.concatenate(leaders))


def _is_first_two(groups: Indices) -> Mask:
    order = np.argsort(groups, kind="stable")
    is_early = np.empty(len(groups), bool)
    is_early[order] = np.arange(len(groups)) - run_starts(groups[order]) < 2
    return is_early
