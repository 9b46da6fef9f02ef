"""Preparing images in a helper process, and finding the file that brings one down."""

import pickle
from collections.abc import Sequence

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.imaging.files import Prepared, prepare_files
from shardmill.imaging.settings import ImageSettings
from shardmill.workers import helpers, suspects

_SECONDS_TO_READ = 600  # With no sign of life. A store's own retries give up sooner.
_ANSWER_BYTES = 16 * 2**20  # More than a helper's answer, so the search passes what ended it.


def prepare_in_helper(
    files: Sequence[str | bytes], settings: ImageSettings, digest: bool
) -> list[Prepared]:
    """Prepare the first of the files, and as many more as fit in a few MB."""
    try:
        return helpers.call(prepare_files, files, settings, digest)
    except helpers.HelperCrashed:
        if len(files) == 1:
            return [_prepare_suspect(files[0], settings, digest)]
    # One at a time, to learn which file it was.
    prepared: list[Prepared] = []
    size = 0
    for file in files:
        prepared += prepare_in_helper([file], settings, digest)
        size += len(pickle.dumps(prepared[-1]))
        if size >= _ANSWER_BYTES:
            break
    return prepared


def _prepare_suspect(file: str | bytes, settings: ImageSettings, digest: bool) -> Prepared:
    name, content = (file, _read(file)) if isinstance(file, str) else ("An image in a table", file)
    try:
        return suspects.try_alone(
            name, content, prepare_files, lambda data: ([data], settings, digest)
        )[0]
    except suspects.BadInput as fault:
        return fault.reason, fault.message


def _read(path: str) -> bytes:
    """In a helper, which can be ended if the read hangs."""
    try:
        return helpers.call_fresh(_SECONDS_TO_READ, storage.read, path)
    except helpers.HelperCrashed as crash:
        raise SurroundingsError(f"{path}: it could not be read. {crash}") from None
