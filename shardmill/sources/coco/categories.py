"""From the categories of several COCO files to one list of class ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from shardmill.errors import DataError, UsageError
from shardmill.records.schema import Labels
from shardmill.sources.coco.entries import id_of, number_of
from shardmill.sources.labels import MAX_ID, class_name

_REMEDY = "To number the classes by their names instead, list them in a file and pass --classes."


@dataclass
class Categories:
    """One file's."""

    path: str
    names: dict[str, str] = field(default_factory=dict)  # By id.
    parents: dict[str, str] = field(default_factory=dict)  # Supercategories, by id.
    keypoints: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Their names, by id.
    used: set[str] = field(default_factory=set)  # The ids that annotations have.

    def add(self, category: dict[str, Any]) -> None:
        id_, name = id_of(category.get("id")), category.get("name")
        if category.get("id") is None or type(name) not in (str, int) or name == "":
            raise DataError(
                f"{self.path}: the category {str(category)[:80]} needs an id and a name."
            )
        name = class_name(_text(name))
        if self.names.setdefault(id_, name) != name:
            raise DataError(
                f"{self.path}: the categories {self.names[id_]!r} and {name!r} both have the id "
                f"{id_}. Give each its own."
            )
        if isinstance(parent := category.get("supercategory"), str):
            self.parents[id_] = parent
        if isinstance(points := category.get("keypoints"), list):
            self.keypoints[id_] = tuple(map(_text, points))

    def is_placeholder(self, id_: str) -> bool:
        """Id 0 may stand for the background, or as in Roboflow's exports for the whole project."""
        name = self.names[id_]
        is_parent = any(parent == name for child, parent in self.parents.items() if child != id_)
        return id_ == "0" and (is_parent or name.strip("_").lower() == "background")


def _text(name: Any) -> str:
    return str(name).encode("utf-8", "backslashreplace").decode()


def large_id_warning(files: Sequence[Categories]) -> list[str]:
    return [
        f"{file.path}: the category id {id_} is over {MAX_ID:,}, so the classes are numbered by "
        "their names. To choose their ids, list them in a file and pass --classes."
        for file in files
        for id_ in file.names
        if (number_of(id_) or 0) > MAX_ID
    ][:1]


def merged_labels(files: Sequence[Categories]) -> Labels | None:
    """None where the ids aren't numbers that can be kept."""
    used = {(id_, file.names[id_]) for file in files for id_ in file.used & file.names.keys()}
    used_names = {name for _, name in used}
    declared = [
        (id_, name, file.path)
        for file in files
        for id_, name in file.names.items()
        if (id_, name) in used or not file.is_placeholder(id_)
    ]
    numbers = {id_: number_of(id_) for id_, _, _ in declared}
    kept = {id_: n for id_, n in numbers.items() if n is not None and n <= MAX_ID}
    if not kept or len(kept) < len(numbers):
        return None
    names: dict[int, tuple[str, str]] = {}
    ids: dict[str, tuple[int, str]] = {}
    for id_, name, path in declared:
        first_name, first_path = names.setdefault(kept[id_], (name, path))
        if first_name != name:
            raise UsageError(
                f"The category id {id_} is {first_name!r} in {first_path}, "
                f"but {name!r} in {path}. {_REMEDY}"
            )
        # A repeated name that no annotation has, such as "N/A", only fills a gap.
        if (id_, name) not in used and name in used_names:
            continue
        first_id, first_path = ids.setdefault(name, (kept[id_], path))
        if first_id != kept[id_] and name in used_names:
            raise UsageError(
                f"The category {name!r} has the id {first_id} in {first_path}, "
                f"but {id_} in {path}. {_REMEDY}"
            )
    shift = int(0 in names)
    by_id = {number + shift: name for name, (number, _) in ids.items()}
    return tuple(map(by_id.get, range(max(by_id) + 1)))
