"""What some shards hold, learnt in this process: from every record, or from the first few."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from shardmill.records import binary
from shardmill.shards.infer import LIST_MARK, Profile
from shardmill.shards.model import Chunk, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import first_records, read_shard

_SAMPLED_SHARDS = 8
_SAMPLED_RECORDS = 2_000  # Of each, if they are small.
_SAMPLED_BYTES = 4 * 2**20


@dataclass
class ShardSurvey:
    is_whole: bool
    by_step: bool = False  # Whether to learn what each step of a feature list holds.
    profile: Profile = field(default_factory=Profile)
    bytes: int = 0  # Of the records that were read.
    damaged: Chunk | None = None  # The first with a fault.
    not_example: tuple[ShardFile, int] | None = None  # The first, with its number.

    @property
    def records(self) -> int:
        return self.profile.records + self.profile.not_examples

    def add(self, chunk: Chunk) -> None:
        parsed = parse_examples(chunk.records, LIST_MARK if self.by_step else "")
        self.profile = self.profile.merge(Profile.of(parsed))
        self.bytes += len(binary.contents(chunk.records)) if len(chunk) else 0
        if chunk.faults and self.damaged is None:
            self.damaged = chunk
        if len(parsed.not_examples) and self.not_example is None:
            self.not_example = chunk.shard, int(chunk.numbers[parsed.not_examples[0]])


def survey(
    shards: Sequence[ShardFile], most_bytes: int | None, by_step: bool = False
) -> ShardSurvey:
    """Of every record, unless they come to more than `most_bytes`."""
    if most_bytes is not None and sum(shard.size for shard in shards) > most_bytes:
        return _sample(shards, by_step)
    found = ShardSurvey(is_whole=True, by_step=by_step)
    for shard in shards:
        for chunk in read_shard(shard):
            found.add(chunk)
            if most_bytes is not None and found.bytes > most_bytes:  # They were compressed.
                found.is_whole = False
                return found
    return found


def _sample(shards: Sequence[ShardFile], by_step: bool) -> ShardSurvey:
    found = ShardSurvey(is_whole=False, by_step=by_step)
    for shard in shards[:: -(-len(shards) // _SAMPLED_SHARDS)]:
        size = first_records(shard, 1).records.nbytes
        count = max(1, min(_SAMPLED_RECORDS, _SAMPLED_BYTES // max(size, 1)))
        found.add(first_records(shard, count))
    return found
