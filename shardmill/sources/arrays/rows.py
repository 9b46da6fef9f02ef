"""Arrays of one length, side by side: a record for each row of their first axis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shardmill.errors import UsageError
from shardmill.messages import counted, listed
from shardmill.records.arrays import Array
from shardmill.sources.arrays.files import SavedArray

# A protocol buffer ends at 2 GiB, and the Example around the values needs a little room.
LARGEST_RECORD = 2**31 - 2**20
_BATCH_BYTES = 4 * 2**20
_FORTRAN_BYTES = 32 * 2**20  # Each batch costs a seek for every column, so they are larger.
_BYTES_PER_VALUE = 64  # What a feature costs in a record, beside its content.


@dataclass(frozen=True)
class ArrayRows:
    name: str  # For messages.
    split: str | None  # Where the arrays' names give one.
    arrays: Mapping[str, SavedArray]  # By feature.
    rows: range

    @classmethod
    def of(cls, name: str, split: str | None, arrays: Mapping[str, SavedArray]) -> "ArrayRows":
        place = f"{name} ({split})" if split else name
        for feature, array in arrays.items():
            if not array.shape:
                raise UsageError(
                    f"{place}: {feature} is a single value, and has no rows. Leave it out with "
                    "--exclude, or pass --records files to store everything as one record."
                )
        if len({array.shape[0] for array in arrays.values()}) > 1:
            lengths = (f"{f} has {counted(a.shape[0], 'row')}" for f, a in arrays.items())
            raise UsageError(
                f"{place}: the arrays differ in length: {listed(lengths, 10)}. Leave some out "
                "with --exclude, or pass --records files to store everything as one record."
            )
        if sum(array.row_bytes for array in arrays.values()) > LARGEST_RECORD:
            raise UsageError(f"{place}: a row is larger than the 2 GB that a record can hold.")
        return cls(name, split, arrays, range(next(iter(arrays.values())).shape[0]))

    @property
    def size(self) -> int:
        return len(self.rows) * sum(array.row_bytes for array in self.arrays.values())

    def divided(self) -> Iterator["ArrayRows"]:
        """A .npz stays whole: it is read from end to end, which also checks its checksums."""
        if any(array.member for array in self.arrays.values()):
            yield self
            return
        step = self._at_once()
        for start in range(0, len(self.rows), step):
            yield replace(self, rows=self.rows[start : start + step])

    def read(self) -> Iterator[dict[str, Array]]:
        streams = [array.read_rows(self.rows, self._at_once()) for array in self.arrays.values()]
        for stacks in zip(*streams, strict=True):
            yield dict(zip(self.arrays, stacks, strict=True))

    def _at_once(self) -> int:
        arrays = self.arrays.values()
        budget = _FORTRAN_BYTES if any(array.is_fortran for array in arrays) else _BATCH_BYTES
        return max(1, budget // sum(array.row_bytes + _BYTES_PER_VALUE for array in arrays))
