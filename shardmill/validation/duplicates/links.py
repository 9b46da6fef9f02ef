"""The matches of every band of the near search, joined into sets of images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shardmill.records.hashing import Hashes
from shardmill.validation.duplicates import spill
from shardmill.validation.duplicates.fingerprints import NEAR
from shardmill.validation.duplicates.looks import join
from shardmill.validation.duplicates.near import near_groups
from shardmill.validation.duplicates.spill import Rows, SpilledRange

# An image's digest, that of one in its set, and how like its best match it is.
LINK = np.dtype([("key", "u8"), ("other", "u8"), ("score", "f4")])


def write_links(scratch: str, spans: Sequence[SpilledRange]) -> list[SpilledRange]:
    """Searches one partition of NEAR rows."""
    written = []
    for rows in spill.read_pieces(scratch, spans, NEAR):
        # Exact copies are in one set already, and most keys are one image's alone.
        distinct = np.unique(spill.first_alike(rows["key"], rows["digest"]))
        buckets = spill.first_alike(rows["key"][distinct])
        rows = rows.take(distinct[np.bincount(buckets)[buckets] > 1])
        found = near_groups(rows)
        firsts = spill.first_alike(found.groups)
        matched = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
        if len(matched):
            links = np.empty(len(matched), LINK)
            links["key"], links["other"] = rows["digest"][matched], rows["digest"][firsts[matched]]
            links["score"] = found.scores[matched]
            written += spill.write_spans(scratch, [_shortened(links)])
    return written


def _shortened(links: Rows) -> Rows:
    """One link for each image, in order, straight to the lowest digest that it is joined with."""
    digests, ends = np.unique(np.concatenate([links["key"], links["other"]]), return_inverse=True)
    ones, others = np.split(ends, 2)
    short = np.zeros(len(digests), LINK)
    short["key"], short["other"] = digests, digests[join(np.arange(len(digests)), ones, others)]
    np.maximum.at(short["score"], ones, links["score"])
    return short


@dataclass(frozen=True)
class NearSets:
    """Holds 20 bytes for each distinct image that has a near copy, and nothing for the others."""

    digests: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    sets: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    scores: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def read(cls, scratch: str, spans: Sequence[SpilledRange]) -> Self:
        held, size = [np.zeros(0, LINK)], 0
        for links in spill.read_spans(scratch, spans, LINK):
            held.append(links)
            if (size := size + links.nbytes) > max(spill.PIECE_BYTES, held[0].nbytes):
                held, size = [_shortened(spill.joined(held))], 0
        links = _shortened(spill.joined(held))
        return cls(links["key"].copy(), links["other"].copy(), links["score"].copy())

    def set_of(self, digests: Hashes) -> Hashes:
        """A record with no near copy is in the set of its own digest."""
        return self._look_up(digests, self.sets, digests)

    def score_of(self, digests: Hashes) -> NDArray[np.float32]:
        return self._look_up(digests, self.scores, np.ones(len(digests), np.float32))

    def _look_up(self, digests: Hashes, values: Rows, otherwise: Rows) -> Rows:
        if not len(self.digests):
            return otherwise
        at = np.searchsorted(self.digests, digests) % len(self.digests)
        return np.where(self.digests[at] == digests, values[at], otherwise)
