"""--sample and --max-per-class: keep the records with the lowest hashes.

Both go by one order, so a smaller sample lies within a larger, and one search serves the two.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.config.convert import ConvertOptions
from shardmill.config.values import Allowance
from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.records.batch import Batch, concatenate, rows_by_value
from shardmill.records.examples import serialize
from shardmill.records.hashing import Hashes, hash_each, reseed
from shardmill.records.schema import IMAGE_FILE
from shardmill.steps.ranks import Ranked
from shardmill.steps.splits import is_train

# Topics of a batch's notes: a split's classes that --sample thinned, and earlier rejections.
UNSAMPLED, REJECTED_UNSAMPLED = "unsampled from {split}", ("rejected", "before sampling")

_SPLIT, _CLASS = "split:", "class:"  # A key's first word.
_HALF = np.uint64(32)
_MOST_WAITING = 64

Limits = Mapping[str, int]  # By key: the highest hash to keep.


@dataclass(frozen=True)
class Sampler:
    size: Allowance | None
    most_per_class: int | None
    seed: int

    @classmethod
    def of(cls, options: ConvertOptions) -> "Sampler | None":
        if not (options.sample or options.max_per_class):
            return None
        return cls(options.sample, options.max_per_class, options.seed)

    def hashes_by_key(self, batch: Batch) -> Iterator[tuple[str, Hashes]]:
        hashes = self._hashes(batch)
        return ((key, hashes[rows]) for key, rows in self._rows_by_key(batch))

    def last_rank(self, key: str, total: int) -> list[int]:
        if key.startswith(_CLASS):
            count = self.most_per_class or total
        elif self.size:
            count = self.size.count or max(1, int(self.size.share * total + 0.5))
        else:
            count = total
        return [min(count, total) - 1]

    def limits(self, found: Mapping[str, Ranked]) -> Limits:
        if found and self.most_per_class and not any(key.startswith(_CLASS) for key in found):
            if f"{_SPLIT}train" in found:
                raise UsageError(
                    "--max-per-class needs one class for each record, and those of train have "
                    "none, or a list. Name a table's class with --label-column, or use --sample "
                    "instead."
                )
            splits = listed(sorted(key.removeprefix(_SPLIT) for key in found))
            raise UsageError(
                f"--max-per-class caps the split train, and there is only {splits}. "
                "Name a split train, or use --sample instead."
            )
        return {key: max(ranked.hashes.values()) for key, ranked in found.items()}

    def keep(self, batch: Batch, limits: Limits) -> Batch:
        hashes = self._hashes(batch)
        is_sampled, is_under_cap = np.ones((2, len(batch)), bool)
        for key, rows in self._rows_by_key(batch):
            if key in limits:
                is_kept = is_under_cap if key.startswith(_CLASS) else is_sampled
                is_kept[rows] = hashes[rows] <= np.uint64(limits[key])
        notes = _classes_of(batch, ~is_sampled)
        notes[REJECTED_UNSAMPLED] = sum(rejection.rows for rejection in batch.rejections)
        batch = replace(batch, notes=batch.notes + notes).keep(is_sampled, "sample")
        return batch.keep(is_under_cap[is_sampled], "max_per_class")

    def _rows_by_key(self, batch: Batch) -> Iterator[tuple[str, NDArray[np.intp]]]:
        for split, rows in rows_by_value(batch.origin["split"]):
            yield _SPLIT + split, rows
        if self.most_per_class:
            train = np.flatnonzero(is_train(batch))
            for name, rows in rows_by_value(batch.origin["class_name"].take(train)):
                yield _CLASS + name, train[rows]

    def _hashes(self, batch: Batch) -> Hashes:
        """The first half stays as the source grows. The second only breaks ties."""
        if not len(batch):
            return np.empty(0, np.uint64)
        lasting = reseed(_lasting_hashes(batch), b"sample", self.seed)
        ties = reseed(batch.origin["position"].to_numpy(), b"tie", self.seed)
        hashes: Hashes = (lasting >> _HALF << _HALF) | (ties >> _HALF)
        return hashes


@dataclass
class Refill:
    """Joins thinned batches of image files up to their old size, since each has a fixed cost."""

    waiting: list[Batch] = field(default_factory=list)
    share: float = 0  # Of one batch as it was read.

    def add(self, kept: Batch, read: int) -> Iterator[Batch]:
        """`read` is how many records the batch had."""
        is_of_files = kept.schema.features.get("image") == IMAGE_FILE
        if not is_of_files or len(kept) == read or kept.rejections or kept.dropped:
            yield kept
            return
        share = len(kept) / read
        if self.waiting and (self.share + share > 1 or kept.schema != self.waiting[0].schema):
            yield from self.flush()
        self.waiting.append(kept)
        self.share += share
        if len(self.waiting) >= _MOST_WAITING:
            yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        waiting, self.waiting, self.share = self.waiting, [], 0
        notes = Counter[tuple[str, str]]()
        for batch in waiting:
            notes.update(batch.notes)
        for number, batch in enumerate(concatenate(list(filter(len, waiting)) or waiting[:1])):
            yield batch if number else replace(batch, notes=notes)


def _lasting_hashes(batch: Batch) -> Hashes:
    """Of a file's path or a row's values, and never of a class id, which a new class can change."""
    sources, lines = batch.origin["source"], batch.origin["line"]
    if batch.examples is not None:
        keys = batch.examples
    elif lines.null_count == len(batch):
        keys = sources
    else:
        # An image's location depends on where the source lies. Its path doesn't.
        unstable = ("label", "class_name", "image" if "path" in batch.fields else "")
        values = {name: column for name, column in batch.fields.items() if name not in unstable}
        keys = serialize(values, len(batch)) if values else sources
    hashes = hash_each(keys.to_pylist())
    if len(set(hashes.tolist())) == len(hashes):
        return hashes
    # Equal rows must not be kept or left out together, so their places tell them apart.
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    equal = np.flatnonzero(counts[which] > 1)
    places = lines.take(equal).to_numpy() if not lines.null_count else equal
    files = hash_each(sources.take(equal).fill_null(b"").to_pylist())
    hashes[equal] ^= reseed(files + places.astype(np.uint64), b"place")
    return hashes


def _classes_of(batch: Batch, is_chosen: NDArray[np.bool_]) -> Counter[tuple[str, str]]:
    boxes, notes = batch.schema.name_of("box_class_name"), Counter[tuple[str, str]]()
    for split, rows in rows_by_value(batch.origin["split"]):
        rows = rows[is_chosen[rows]]
        names = (
            pc.list_flatten(batch.fields[boxes].take(rows))
            if boxes
            else batch.origin["class_name"].take(rows)
        )
        topic = UNSAMPLED.format(split=split)
        notes.update((topic, name) for name in names.drop_null().unique().to_pylist())
    return notes
