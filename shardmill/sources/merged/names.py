"""What an added source is called, and so how the paths of its records begin."""

from collections.abc import Collection, Mapping, Sequence

from shardmill import storage

# No path below a source holds it, so an added record's path can't equal another's.
SEPARATOR = "//"


def name_sources(given: Sequence[str], earlier: Mapping[str, str]) -> list[str]:
    """For each, its name in OUTPUT, or else the shortest end of its path that no other has.

    `earlier` holds the last run's paths, by name. They may have been mounted elsewhere.
    """
    places = list(map(storage.resolve, given))
    names: dict[str, str] = {}
    claims = sorted(
        (path != was, -_shared_folders(place, was), name, place)
        for name, was in earlier.items()
        for path, place in zip(given, places, strict=True)
        if name in _ends(place)
    )
    for *_, name, place in claims:
        if place not in names and name not in names.values():
            names[place] = name
    for place in sorted(set(places) - names.keys()):
        taken = {end for other in places if other != place for end in _ends(other)}
        names[place] = _first_free(place, {*taken, *names.values()})
    return [names[place] for place in places]


def _first_free(place: str, taken: Collection[str]) -> str:
    return next((end for end in _ends(place) if end not in taken), place)


def _ends(place: str) -> list[str]:
    """The shortest first."""
    folders = list(filter(None, place.rpartition("://")[2].split("/")))
    return ["/".join(folders[start:]) for start in reversed(range(len(folders)))]


def _shared_folders(place: str, other: str) -> int:
    return len({*_ends(place)} & {*_ends(other)})
