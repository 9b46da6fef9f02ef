"""Find the k-th smallest hash of each key, without gathering the key's hashes in one place."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.transforms.combiners import ToDict

from shardmill.records.hashing import Hashes
from shardmill.steps.ranks import Borders, Ranked, count_buckets
from shardmill.transforms.steps import flat_map, map_each

KEYED = tuple[str, Any]


class FindRanked(beam.PTransform[Any, Any]):
    """Gives one dict of a Ranked for each key. `wanted` gives the ranks for a key and its total.

    It takes the same (key, hashes) twice, once for each pass. Where the two are one collection,
    the runner holds it between the passes.
    """

    def __init__(self, wanted: Callable[[str, int], Iterable[int]]) -> None:
        super().__init__()
        self._wanted = wanted

    def expand(self, passes: Any) -> Any:
        wanted, (first, second) = self._wanted, passes

        def count(group: tuple[str, Hashes]) -> tuple[str, Counter[int]]:
            return group[0], count_buckets(group[1])

        def find_borders(group: tuple[str, Counter[int]]) -> tuple[str, Borders]:
            return group[0], Borders.of(group[1], partial(wanted, group[0]))

        def narrow(group: tuple[str, Hashes], borders: dict[str, Borders]) -> Iterator[Any]:
            key, hashes = group
            if len(kept := borders[key].keep(hashes)):
                yield key, kept

        def rank(
            group: tuple[str, Iterable[Hashes]], borders: dict[str, Borders]
        ) -> tuple[str, Ranked]:
            return group[0], borders[group[0]].ranked(group[1])

        borders = beam.pvalue.AsDict(
            first
            | "Count" >> map_each(count, gives=KEYED)
            | beam.CombinePerKey(_add_up)
            | "FindBorders" >> map_each(find_borders, gives=KEYED)
        )
        return (
            second
            | "Narrow" >> flat_map(narrow, borders, gives=KEYED)
            | beam.GroupByKey()
            | "Rank" >> map_each(rank, borders, gives=KEYED)
            | ToDict()
        )


def _add_up(counters: Iterable[Counter[int]]) -> Counter[int]:
    total = Counter[int]()
    for counter in counters:
        total.update(counter)
    return total
