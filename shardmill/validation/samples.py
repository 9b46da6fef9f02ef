"""The few records that a report shows, read again once it is known which they are."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from shardmill.messages import as_text
from shardmill.shards.model import Dataset
from shardmill.shards.read import fetch_records
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.findings import Example

MOST_BYTES = 100_000_000  # Of records kept for their images. The others give their names only.

_Place = tuple[str, int | None]  # A shard, and a record's number.


@dataclass(frozen=True)
class Samples:
    _found: dict[_Place, tuple[DecodedChunk, int]]
    _paths: dict[_Place, str | None] = field(default_factory=dict)
    _class_names: dict[_Place, str] = field(default_factory=dict)
    dataset: Dataset = field(default=Dataset("", (), None, ()))  # That they are from.

    @classmethod
    def fetch(cls, dataset: Dataset, criteria: Criteria, examples: Iterable[Example]) -> "Samples":
        wanted: dict[str, dict[int, int]] = {}
        for example in (e for first in examples for e in (first, first.same_as) if e):
            if example.record is not None and example.offset is not None and not criteria.quick:
                wanted.setdefault(example.shard, {})[example.record] = example.offset
        samples, room = cls({}, dataset=dataset), MOST_BYTES if criteria.report else 0
        for shard in (shard for shard in dataset.shards if shard.name in wanted):
            for record in fetch_records(shard, wanted[shard.name]):
                chunk = DecodedChunk.of(record, criteria.roles)
                place = shard.name, int(chunk.numbers[0])
                samples._paths[place] = chunk.example(0).path or _source_of(chunk)
                names = chunk.column(criteria.roles.class_name, "bytes")
                if names is not None and len(names.flatten()) == 1:
                    samples._class_names[place] = as_text(names[0][0].as_py())
                if chunk.records.nbytes <= room:
                    room -= chunk.records.nbytes
                    samples._found[place] = chunk, 0
        return samples

    def record(self, example: Example) -> tuple[DecodedChunk, int] | None:
        """The record's chunk and its row there. None for a damaged one, or for want of room."""
        return self._found.get((example.shard, example.record))

    def with_path(self, example: Example) -> Example:
        return replace(
            example,
            path=example.path or self._paths.get((example.shard, example.record)),
            same_as=example.same_as and self.with_path(example.same_as),
        )

    def with_class_names(self, conflict: Example) -> Example:
        """Says a `label_conflict` in the records' own words, where those differ too."""
        mine, its = (
            self._class_names.get((example.shard, example.record))
            for example in (conflict, conflict.same_as or conflict)
        )
        if not mine or not its or mine == its:
            return conflict
        return replace(conflict, detail=f"it is {mine!r} here, and {its!r} there")


def _source_of(chunk: DecodedChunk) -> str | None:
    """Such as a row's file and line. None if its id says only where it is stored."""
    id_: str = chunk.origins["id"][0].as_py()
    return None if id_ == f"{chunk.shard.name}#{chunk.numbers[0]}" else id_
