"""Telling what kind of file a skipped one is, from its name and its first bytes."""

import posixpath
import re

# Those that can be read are called as --format calls them.
READABLE = ("voc", "coco", "yolo", "labelme", "cvat")

_NUMBER = rb"[-+]?[\d.]+(?:e[-+]?\d+)?"
_SIGNATURES = {
    "cvat": rb"<annotations[\s>]",
    "voc": rb"<annotation[\s>]",
    "labelme": rb'"shapes"\s*:\s*\[|"imagePath"\s*:',
    "Label Studio JSON": rb'"from_name"\s*:|"rectanglelabels"',
    "VIA JSON": rb'"_via_\w+"|"shape_attributes"',
    "Create ML JSON": rb'"coordinates"\s*:\s*\{\s*"(?:x|y|width|height)"',
    "Supervisely JSON": rb'"classTitle"\s*:',
    "coco": rb'"category_id"\s*:|"categories"\s*:\s*\[\s*\{',
    "DOTA": rb"\A(?:(?:imagesource|gsd):.*\s+){0,2}(?:%b[ ,]+){8}[^\W\d]\S*(?: +\d)? *\r?$"
    % _NUMBER,
    "KITTI": rb"\A[^\W\d]\S*(?: +%b){14,15} *\r?$" % _NUMBER,
    "yolo": rb"\A\s*\d+(?:[ \t]+%b){4,}[ \t]*\r?$" % _NUMBER,
}
CIFAR = "one of CIFAR's pickled batches"
_CIFAR_NAMES = re.compile(r"data_batch_\d+|test_batch|batches\.meta|train|test|meta")
_NOTES = re.compile(
    r"(?:.*[\W_])?(?:read_?me|licen[cs]es?|copying|copyright|notice|citation|attributions?|credits"
    r"|authors|changelog|checksums?|(?:md5|sha\d*)(?:sums?)?|sfv)(?:[\W_].*)?"
    r"|.*\.(?:zip|tar|tgz|7z|rar|torrent|cache)(?:\.\w+)?"  # Copies, or just names.
    # Kaggle's and COCO's lists of test images, and the answers that an image folder does read.
    r"|.*submission.*|image_info.*|loc_\w+_solution\.csv|val_annotations\.txt"
)
_CHECKSUMS = re.compile(rb"\A(?:#.*\n)*(?:[0-9a-fA-F]{32,} [ *]|(?:MD5|SHA\d+) ?\()")
_LABEL_EXTENSIONS = frozenset(
    {".arrow", ".cap", ".caption", ".cls", ".csv", ".feather", ".geojson", ".gz", ".json", ".jsonl"}
    | {".label", ".labels", ".lst", ".manifest", ".mat", ".ndjson", ".odgt", ".parquet", ".pts"}
    | {".tsv", ".txt", ".xlsx", ".xml", ".yaml", ".yml"}
)


def format_of(path: str, head: bytes) -> str | None:
    if _CIFAR_NAMES.fullmatch(posixpath.basename(path)) and re.match(rb"\x80[\2-\5]}", head):
        return CIFAR
    text = head[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return next((n for n, mark in _SIGNATURES.items() if re.search(mark, text, re.MULTILINE)), None)


def is_note(key: str) -> bool:
    return _NOTES.fullmatch(posixpath.basename(key).lower()) is not None


def is_checksums(head: bytes) -> bool:
    return _CHECKSUMS.match(head) is not None


def may_hold_labels(extension: str) -> bool:
    """Unlike a camera's .xmp and raw files, a script or a web page."""
    return extension in _LABEL_EXTENSIONS
