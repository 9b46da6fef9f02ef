"""Searching the partitions of fingerprints for copies."""

from collections.abc import Iterable

from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates.fingerprints import MOST_PARTITIONS, Place
from shardmill.validation.duplicates.links import NearSets, write_links
from shardmill.validation.duplicates.policy import decide
from shardmill.validation.duplicates.proposals import write_proposals
from shardmill.validation.duplicates.sets import read_sets
from shardmill.validation.duplicates.tally import Duplicates, tally_sets


def search_partition(partition: int, places: Iterable[Place], criteria: Criteria) -> Duplicates:
    if partition >= MOST_PARTITIONS:
        spans = [place.span for place in sorted(places)]
        return Duplicates(links=set(write_links(criteria.scratch, spans)))
    if criteria.roles.image:
        return Duplicates(waiting=set(places))
    return tally_sets(places, NearSets(), criteria)


def find_drops(places: Iterable[tuple[int, Place]], criteria: Criteria) -> list[str]:
    """Files of flags, with one row for each record to leave out so that no copies remain.

    Takes all that `write_fingerprints(..., named=True)` gave. A row's twin is what it repeats.
    """
    partitions: dict[int, list[Place]] = {}
    for partition, place in places:
        partitions.setdefault(partition, []).append(place)
    links, paths = [], []
    for partition in [number for number in partitions if number >= MOST_PARTITIONS]:
        links += search_partition(partition, partitions.pop(partition), criteria).links
    near = NearSets.read(criteria.scratch, links)
    for exact in partitions.values():
        for members, is_new in read_sets(exact, near, criteria):
            decision = decide(members, list(members.matches()))
            is_listed = is_new & decision.is_dropped
            paths += write_proposals(members, decision, is_listed, "label_conflict")
    return paths
