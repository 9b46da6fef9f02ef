"""Paths with wildcards."""

import re

from shardmill import storage
from shardmill.errors import UsageError


def split_glob(path: str) -> tuple[str, str | None]:
    """The folder before the first wildcard, and the pattern below it, unless the path exists."""
    folder, pattern = _split_glob(path)
    if storage.is_remote(folder) and storage.is_folder(f"{folder}//"):
        raise UsageError(
            f"{folder}: some keys start with {folder}//, and can't be told from those with one "
            "slash there. Name a folder above or below it."
        )
    return folder, pattern


def _split_glob(path: str) -> tuple[str, str | None]:
    wildcard = re.search(r"[*?[]", path)
    if wildcard is None or storage.exists(path):
        return path, None
    folder = path[: path.rindex("/", 0, wildcard.start())] or "/"
    # A folder named like `a[1]` is meant as it is written.
    while storage.is_folder(deeper := storage.join(folder, path[len(folder) :].split("/")[1])):
        folder = deeper
    return folder, path[len(folder) :].lstrip("/")
