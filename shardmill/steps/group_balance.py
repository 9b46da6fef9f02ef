"""--stratify with --group-by: move a few whole groups, until each class is nearest its shares.

Groups start where their hashes put them, so only those that move need be remembered.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records.batch import Batch, rows_by_value
from shardmill.steps.splits import Splitter, Strata, is_train

_PARTITIONS = 16
_MOVABLE = 1024  # Groups of a class in a partition. Chance leaves about √n of n in a wrong split.
_AT_ONCE = 128  # Groups among which every exchange is tried.
_ROUNDS = 8
_FORCED_MOVES = 256  # Divided by the number of lots, since each is followed by a whole search.

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Census:
    """Of some whole groups."""

    totals: pa.Table  # Records by class and split.
    movable: pa.Table  # Records by group and class, for a bounded number of groups.


def partitioned(batch: Batch, splitter: Splitter) -> Iterator[tuple[int, pa.Table]]:
    """Records by group and class. All of a group's go to one partition."""
    columns = {"group": splitter.points(batch), "class": batch.origin["class_name"]}
    table = pa.table({**columns, "records": np.ones(len(batch), np.int64)})
    table = _added_up([table.filter(is_train(batch)).drop_null()], "group", "class")
    partitions = table["group"].to_numpy() % _PARTITIONS
    for number in np.unique(partitions).tolist():
        yield number, table.filter(partitions == number)


def census(partition: Iterable[pa.Table], splitter: Splitter) -> Census:
    table = _added_up(partition, "group", "class")
    groups = table["group"].to_numpy()
    # By the last bits, since the first decide the split.
    order = np.argsort(groups.byteswap(), kind="stable")
    by_class = rows_by_value(table["class"].take(order).combine_chunks())
    movable = np.concatenate([groups[order[rows[:_MOVABLE]]] for _, rows in by_class])
    placed = table.append_column("split", pa.array(splitter.evenly(groups)))
    return Census(_added_up([placed], "class", "split"), table.filter(np.isin(groups, movable)))


def balanced(parts: list[Census], splitter: Splitter) -> Strata:
    if not parts:
        return Strata()
    totals = _added_up((part.totals for part in parts), "class", "split")
    movable = _added_up((part.movable for part in parts), "group", "class")
    names = totals["class"].unique()

    def class_numbers(table: pa.Table) -> Indices:
        return np.asarray(pc.index_in(table["class"], names).to_numpy(), np.intp)

    counts = np.zeros((len(names), len(splitter.shares)))
    counts[class_numbers(totals), totals["split"].to_numpy()] = totals["records"].to_numpy()
    sizes, shares = counts.sum(axis=1), np.array(list(splitter.shares.values()))
    points, groups = np.unique(movable["group"].to_numpy(), return_inverse=True)
    classes, before = class_numbers(movable), splitter.evenly(points)
    scales = np.sqrt(sizes)  # As in chi-squared, so that neither rare nor common classes rule.
    search = _Search(
        starts=np.searchsorted(groups, np.arange(len(points) + 1)),
        classes=classes,
        weights=movable["records"].to_numpy() / scales[classes],
        splits=before.copy(),
        excess=(counts - np.outer(sizes, shares / shares.sum())) / scales[:, None],
    )
    order = np.lexsort((points.byteswap()[groups], classes))
    search.run(np.split(groups[order], np.flatnonzero(np.diff(classes[order])) + 1))
    moved = {
        name: points[(search.splits == number) & (before != number)].tolist()
        for number, name in enumerate(splitter.shares)
    }
    return Strata(moved_groups={name: found for name, found in moved.items() if found})


@dataclass
class _Search:
    """Lowers the sum of the squares of `excess`, by moving a group or exchanging two."""

    starts: Indices  # Of each group's entries in the next two.
    classes: Indices
    weights: Floats  # The group's records of that class, scaled.
    splits: Indices  # By group.
    excess: Floats  # By class and split: the records beyond its share, scaled alike.

    def run(self, groups_by_class: list[Indices]) -> None:
        lots = {
            groups[start : start + _AT_ONCE].tobytes(): groups[start : start + _AT_ONCE]
            for groups in groups_by_class
            for start in range(0, len(groups), _AT_ONCE)
        }
        self._settle(list(lots.values()))
        # One large group may stand where many small ones would fit better, which no exchange finds.
        heaviest = np.argsort(-np.add.reduceat(self.weights**2, self.starts[:-1]), kind="stable")
        moves = itertools.product(heaviest[:8], range(self.excess.shape[1]))
        for group, split in itertools.islice(moves, _FORCED_MOVES // len(lots)):
            if split == self.splits[group]:
                continue
            trial = replace(self, splits=self.splits.copy(), excess=self.excess.copy())
            trial._move(group, split)
            trial._settle([lot[lot != group] for lot in lots.values() if (lot != group).any()])
            if np.sum(trial.excess**2) < np.sum(self.excess**2) - 1e-9:
                self.splits, self.excess = trial.splits, trial.excess

    def _move(self, group: int, split: int) -> None:
        entries = slice(self.starts[group], self.starts[group + 1])
        self.excess[self.classes[entries], self.splits[group]] -= self.weights[entries]
        self.excess[self.classes[entries], split] += self.weights[entries]
        self.splits[group] = split

    def _settle(self, lots: list[Indices]) -> None:
        for _ in range(_ROUNDS):
            before = self.splits.copy()
            for lot in lots:
                self._improve(lot)
            if np.array_equal(before, self.splits):
                return

    def _improve(self, lot: Indices) -> None:
        classes, weights = self._dense(lot)
        overlap = np.einsum("gc,hc->gh", weights, weights)  # BLAS rounds by its thread count.
        own, each = overlap.diagonal(), np.arange(len(lot))
        noise = own * 1e-6  # So that rounding never passes for a gain.
        while True:
            splits = self.splits[lot]
            pull = np.einsum("gc,cs->gs", weights, self.excess[classes])
            # Half of what moving each group to each split would add to the sum.
            cost = pull - pull[each, splits][:, None] + (own + noise)[:, None]
            group, split = np.unravel_index(cost.argmin(), cost.shape)
            moves = [(group, split)]
            if cost[group, split] >= 0:
                both = cost[:, splits] + cost[:, splits].T - 2 * overlap
                group, other = np.unravel_index(both.argmin(), both.shape)
                if both[group, other] >= 0:
                    return
                moves = [(group, splits[other]), (other, splits[group])]
            for group, split in moves:
                self._move(int(lot[group]), int(split))

    def _dense(self, lot: Indices) -> tuple[Indices, Floats]:
        """The classes that these groups hold, and each group's weight in each."""
        lengths = self.starts[lot + 1] - self.starts[lot]
        rows = np.repeat(np.arange(len(lot)), lengths)
        entries = np.arange(len(rows)) + (self.starts[lot] - (lengths.cumsum() - lengths))[rows]
        classes, columns = np.unique(self.classes[entries], return_inverse=True)
        weights = np.zeros((len(lot), len(classes)))
        weights[rows, columns] = self.weights[entries]
        return classes, weights


def _added_up(tables: Iterable[pa.Table], *keys: str) -> pa.Table:
    """Sorted, so that nothing depends on the order in which the tables came."""
    grouped = pa.concat_tables(tables).group_by(list(keys), use_threads=False)
    table = grouped.aggregate([("records", "sum")]).rename_columns({"records_sum": "records"})
    return table.sort_by([(key, "ascending") for key in keys])
