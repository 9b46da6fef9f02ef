"""Reading and preparing image files, inside a helper process. Imports neither Beam nor Arrow."""

import contextlib
import hashlib
import posixpath
from collections.abc import Generator, Sequence

import xxhash

from shardmill import limits, storage
from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage
from shardmill.imaging.prepare import StoredImage, prepare_image
from shardmill.imaging.settings import ImageSettings
from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.storage.damage import DamagedFile

Problem = tuple[str, str]  # A reason and a message.
# An image and its SHA-256, if asked for, or a reason and a message; then the file's own hash.
# A bare Problem is one that the content isn't known to cause, so a rerun tries again.
Prepared = tuple[StoredImage, str, bytes] | tuple[str, str, bytes] | Problem

ANSWER_BYTES = 4 * 2**20
# Any other OSError is the disk's or the network's fault, and must not become a reject.
READ_FAULTS = (DamagedFile, FileNotFoundError, PermissionError)
_WORTH_A_LOOK = 32 * 2**20  # A larger file's first bytes are read before the rest.


def prepare_files(
    files: Sequence[str | bytes], settings: ImageSettings, digest: bool
) -> list[Prepared]:
    """Prepare the first of the files, and as many more as fit in a few MB.

    Each is a path, or as bytes, a file's content.
    """
    prepared: list[Prepared] = []
    size = 0
    with contextlib.closing(read_files(files)) as contents:
        for content in contents:
            if isinstance(content, tuple):
                prepared.append(content)
                continue
            try:
                image = prepare_image(content, settings)
            except BadImage as error:
                prepared.append((error.reason, error.message, hash_content(content)))
                continue
            sha256 = hashlib.sha256(image.data).hexdigest() if digest else ""
            prepared.append((image, sha256, hash_content(content)))
            size += len(image.data)
            if size >= ANSWER_BYTES:
                break
    return prepared


def measure_files(contents: Sequence[bytes]) -> list[dict[str, int] | Problem]:
    """Each image's size as its file holds it, and its orientation."""
    found: list[dict[str, int] | Problem] = []
    for content in contents:
        try:
            image = open_image(content)
            found.append({**image.size._asdict(), "orientation": image.orientation})
        except BadImage as error:
            found.append((error.reason, error.message))
    return found


def read_files(files: Sequence[str | bytes]) -> Generator[bytes | Problem, None, None]:
    place = files[0] if files and isinstance(files[0], str) else ""
    return storage.overlapped(place, _content, files)


def hash_content(content: bytes) -> bytes:
    return xxhash.xxh3_128_digest(content)


def read_image_file(path: str) -> bytes:
    """Its content, or of a large file that is no readable image, enough to tell why."""
    if (content := storage.read_if_small(path, _WORTH_A_LOOK)) is not None:
        return content
    head = storage.read(path, 0, SNIFF_BYTES)
    if sniff(head) not in READABLE_FORMATS:
        return head
    if storage.describe(*posixpath.split(path)).size > limits.IMAGE_FILE_BYTES:
        limit = f"{limits.IMAGE_FILE_BYTES // limits.MB:,} MB"
        raise BadImage("too_large", f"the file is over the limit of {limit}; shrink or tile it")
    return storage.read(path)


def _content(file: str | bytes) -> bytes | Problem:
    try:
        return read_image_file(file) if isinstance(file, str) else file
    except BadImage as error:
        return error.reason, error.message
    except READ_FAULTS as error:
        return problem_of(error)


def problem_of(error: Exception) -> Problem:
    if isinstance(error, DamagedFile):
        return "unreadable", error.strerror
    if isinstance(error, FileNotFoundError):
        return "missing", "there is no such file"
    return "unreadable", "permission to read it was denied"
