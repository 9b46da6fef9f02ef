"""What the user is told of a file that goes unread, and what to do about it."""

import glob
import posixpath
import shlex

from shardmill.media import CODECS
from shardmill.messages import as_text
from shardmill.sources.annotated.pairs import is_mask, is_picture
from shardmill.sources.tables import formats
from shardmill.sources.unread import kinds
from shardmill.sources.unread.labels import Unread
from shardmill.storage.tree import File, Tree

ALONE = "To convert the images alone, pass --format images."
OWN_EXTENSIONS = {
    "coco": ".json",
    "voc": ".xml",
    "yolo": ".txt",
    "labelme": ".json",
    "cvat": ".xml",
}
_MOST_TO_NAME = 3


def unsupported(format: str) -> str:
    if format == kinds.CIFAR:
        return (
            f"It is {format}, and is never opened, since a pickle can run code. Download the "
            "Parquet files of uoft-cs/cifar10 or uoft-cs/cifar100 from Hugging Face, and convert "
            "them with --image-column img --label-column label (fine_label for CIFAR-100)."
        )
    return f"It is {format}, which can't be read. Export the labels as COCO, VOC or YOLO."


def explain(unread: Unread, tree: Tree, format: str, is_error: bool) -> str:
    """`format` is the one that the source is read as."""
    first, *others = unread.files
    noun = {"arrays": "array", "audio": "audio file", "video": "input"}.get(format, "image")
    what = f"has the name of an {noun}" if unread.is_sidecar else f"names {noun}s of the source"
    more = f" So do other {first.extension} files." if others else ""
    fate = "its labels would be lost" if is_error else "isn't read"
    parts = [f"{tree.locate(first.key)} {what}, and {fate}.{more}"]
    if unread.format in kinds.READABLE:
        if format == "images":
            parts.append(f"To read it, pass --format {unread.format}.")
        else:
            parts.append(f"It is {unread.format.upper()}. To read it, convert it by itself.")
    elif unread.format:
        parts.append(unsupported(unread.format))
    elif unread.column and format == "images":
        column = shlex.quote(unread.column)
        parts.append(f"To read it, pass --image-column {column}, and --label-column for labels.")
    elif unread.column and format == "audio":
        column = shlex.quote(unread.column)
        parts.append(f"To read it, pass --audio-column {column}, and --label-column for labels.")
    if is_error and format == "images":
        parts.append(ALONE)
    elif is_error and format in CODECS:
        parts.append(f"To convert the {format} alone, pass --format {format}.")
    parts.append(_leaving_out(unread, format))
    return as_text(" ".join(parts))


def _leaving_out(unread: Unread, format: str) -> str:
    keys, are_masks = [file.key for file in unread.files], is_picture(unread.files[0])
    # Those that weren't sampled may lie in any folder. Masks share their extension with images.
    folder = posixpath.commonpath(list(map(posixpath.dirname, keys)))
    folder = folder if unread.is_whole or are_masks else ""
    ending = posixpath.splitext(keys[0])[1]
    if unread.is_whole and len(keys) <= _MOST_TO_NAME:
        patterns = keys
    elif (
        not ending
        or _is_read_by(format, keys[0])
        or (are_masks and not is_mask(File(f"{folder}/", 0)))
    ):
        return "If they aren't needed, move them out of SOURCE."  # A pattern would take too much.
    else:
        patterns = [posixpath.join(glob.escape(folder), f"*{ending}")]
    flags = " ".join(f"--exclude {shlex.quote(pattern)}" for pattern in patterns)
    return f"To leave {'it' if len(keys) == 1 else 'them'} out, pass {flags}"


def _is_read_by(format: str, key: str) -> bool:
    if format in OWN_EXTENSIONS:
        return key.lower().endswith(OWN_EXTENSIONS[format])
    return format not in ("images", "arrays", *CODECS) and formats.format_of(key) is not None
