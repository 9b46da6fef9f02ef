"""Searching the partitions of fingerprints for copies."""

from collections.abc import Iterable

from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates.fingerprints import MOST_PARTITIONS, Place
from shardmill.validation.duplicates.links import NearSets, write_links
from shardmill.validation.duplicates.policy import decide
from shardmill.validation.duplicates.proposals import write_proposals
from shardmill.validation.duplicates.sets import read_sets
from shardmill.validation.duplicates.tally import Duplicates, tally_sets


def is_near(partition: int) -> bool:
    return partition >= MOST_PARTITIONS


def search_partition(partition: int, places: Iterable[Place], criteria: Criteria) -> Duplicates:
    if is_near(partition):
        spans = [place.span for place in sorted(places)]
        return Duplicates(links=set(write_links(criteria.scratch, spans)))
    if criteria.roles.image:
        return Duplicates(waiting=set(places))
    return tally_sets(places, NearSets(), criteria)


def find_drops(
    places: Iterable[tuple[int, Place]], criteria: Criteria, found: Duplicates | None = None
) -> list[str]:
    """Files of flags, with one row for each record to leave out so that no copies remain.

    Takes whole partitions of what `write_fingerprints(..., named=True)` gave. `found` is from the
    near ones that were searched elsewhere. A row's twin is what it repeats, and its value a code.
    """
    partitions: dict[int, list[Place]] = {}
    for partition, place in places:
        partitions.setdefault(partition, []).append(place)
    links, paths = list(found.links if found else ()), []
    for partition in list(filter(is_near, partitions)):
        links += search_partition(partition, partitions.pop(partition), criteria).links
    near = NearSets.read(criteria.scratch, links)
    for exact in partitions.values():
        for members, is_new in read_sets(exact, near, criteria):
            decision = decide(members, list(members.matches()))
            is_left = is_new & decision.is_dropped
            digests, twins = members.rows["key"], decision.twins
            for code, applies in (  # The gravest that does.
                ("label_conflict", decision.is_disputed),
                ("leakage", members.splits != members.splits[twins]),
                ("duplicate", digests == digests[twins]),
                ("near_duplicate", is_left),
            ):
                paths += write_proposals(members, decision, is_left & applies, code, value=code)
                is_left = is_left & ~applies
    return paths
