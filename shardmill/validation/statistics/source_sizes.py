"""How large the images were before they were stored, where the data set knows it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from shardmill.validation.accumulator import Accumulator
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import SourceSizeFigures
from shardmill.validation.statistics.extent import Extent

# 1, 2, 3, 4, 6, 8, 12 and so on.
_EDGES = sorted({1, *(start << power for start in (2, 3) for power in range(31))})


@dataclass
class SourceSizes(Accumulator):
    heights: Extent = field(default_factory=Extent)
    widths: Extent = field(default_factory=Extent)
    bins: Counter[int] = field(default_factory=Counter)  # Of the shorter side.

    @classmethod
    def of(cls, chunk: DecodedChunk) -> "SourceSizes":
        if not chunk.pictures:
            return cls()
        sides = np.array([chunk.origins[n].fill_null(0).to_numpy() for n in ("height", "width")])
        heights, widths = sides[:, sides.min(axis=0) > 0].astype(np.int64)
        bins = np.searchsorted(_EDGES, np.minimum(heights, widths), "right") - 1
        return cls(Extent.of(heights), Extent.of(widths), Counter(bins.tolist()))

    def figures(self) -> SourceSizeFigures:
        used = range(min(self.bins), max(self.bins) + 1)
        return {
            "count": self.heights.count,
            "height": self.heights.spread(),
            "width": self.widths.spread(),
            "shorter_side": {
                "edges": list(_EDGES[used.start : used.stop + 1]),
                "counts": [self.bins[number] for number in used],
            },
        }
