"""The ids in the class masks."""

from collections import Counter
from dataclasses import dataclass, field

from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import MaskFigures, MaskIdFigures
from shardmill.validation.plan import Criteria


@dataclass
class MaskCounts:
    count: int = 0
    pixels: Counter[int] = field(default_factory=Counter)  # By id, of which 16 bits allow few.
    records: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, decoded_chunk: DecodedChunk) -> "MaskCounts":
        found = cls()
        for mask in decoded_chunk.masks.get(decoded_chunk.roles.mask or "", ()):
            found.count += bool(mask.pixels)
            found.pixels.update(mask.pixels)
            found.records.update(mask.pixels.keys())
        return found

    def merge(self, other: "MaskCounts") -> None:
        self.count += other.count
        self.pixels.update(other.pixels)
        self.records.update(other.records)

    def figures(self, plan: Criteria) -> MaskFigures:
        names = plan.roles.mask_names(plan.labels)
        ids: dict[str, MaskIdFigures] = {}
        for id, pixels in sorted(self.pixels.items()):
            ids[str(id)] = {"pixels": pixels, "records": self.records[id]}
            if name := names.get(id):
                ids[str(id)]["name"] = name
        return {"count": self.count, "ids": ids}
