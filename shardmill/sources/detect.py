"""Telling which format SOURCE holds, and refusing to guess where several fit."""

import itertools
import posixpath

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.messages import listed
from shardmill.shards.claims import open_manifest
from shardmill.shards.names import DROPPED_BOXES, MANIFEST, REJECTS
from shardmill.sources import unread_labels
from shardmill.sources.arrays.arrangement import is_array
from shardmill.sources.box_csv import finding
from shardmill.sources.coco import source as coco
from shardmill.sources.images.branches import Prober, is_image
from shardmill.sources.tables.source import is_table
from shardmill.sources.tfrecord.shards import is_shard
from shardmill.sources.voc import source as voc
from shardmill.sources.yolo import source as yolo
from shardmill.storage.tree import File, Folder, Tree

_FITS = {"coco": coco.fits, "voc": voc.fits, "yolo": yolo.fits, "box-csv": finding.fits}
_FILES_TO_SAMPLE = 500
# A format this much more common than another makes the other's files strays, to be skipped.
_OUTNUMBERS = 10


def choose_format(tree: Tree, options: ConvertOptions) -> str:
    if options.masks and options.format in (None, "images"):
        return "masks"
    if options.format or options.image_column:
        return options.format or "table"
    if not (tree.pattern or tree.include) and _is_dataset(tree.roots[""]):
        return "tfrecord"
    fitting = [name for name, fits in _FITS.items() if fits(tree, options)]
    if len(fitting) > 1:
        choices = " or ".join(f"--format {name}" for name in fitting)
        raise UsageError(
            f"{tree.roots['']} holds annotations in several formats: {listed(fitting)}. "
            f"Pass {choices}."
        )
    return fitting[0] if fitting else _detect(tree, options)


def _detect(tree: Tree, options: ConvertOptions) -> str:
    files = (file for file in tree.walk_all((Folder(""),)) if file.kind != "ignored")
    found: dict[str, list[File]] = {}
    sample = list(itertools.islice(files, _FILES_TO_SAMPLE))
    names = storage.overlapped(tree.roots[""], lambda file: _format_of(tree, file), sample)
    for file, name in zip(sample, names, strict=True):
        if name:
            found.setdefault(name, []).append(file)
    if "tfrecord" in found:
        found = _apart_from_side_files(tree, found)
    if "images" not in found and (image := Prober(tree).first_image(Folder(""))):
        found["images"] = [image]
    if "images" in found:
        unread_labels.check_none_unread(tree, found.get("table", []))
    if not found and not storage.is_folder(tree.roots[""]):
        raise UsageError(
            f"{tree.roots['']} isn't an image, a table, an array or a shard by its name or its "
            "content. If it is delimited text, pass --format table."
        )
    if len(found) <= 1:
        return next(iter(found), "images")
    first, second, *_ = sorted(found, key=lambda name: (-len(found[name]), name != "images"))
    in_folders = {posixpath.dirname(file.key) for file in found.get("images", ())} - {""}
    if first == "images" and len(in_folders) > 1 and not options.given("tables"):
        return "images"  # Class folders, and notes beside them.
    if len(found[first]) >= _OUTNUMBERS * len(found[second]) and first != "table":
        return first
    examples = listed(f"{name} ({files[0].key})" for name, files in found.items())
    choices = " or ".join(f"--format {name}" for name in found)
    raise UsageError(f"{tree.roots['']} holds several formats: {examples}. Pass {choices}.")


def _is_dataset(folder: str) -> bool:
    return storage.exists(storage.join(folder, MANIFEST)) and open_manifest(folder)[0] is not None


def _apart_from_side_files(tree: Tree, found: dict[str, list[File]]) -> dict[str, list[File]]:
    """JSON beside shards describes them. A data set of ours among other data was made from it."""
    tables = found.get("table", [])
    tables = [
        f
        for f in tables
        if f.extension != ".json" and posixpath.basename(f.key) not in (REJECTS, DROPPED_BOXES)
    ]
    rest = {name: files for name, files in (found | {"table": tables}).items() if files}
    folders = {posixpath.dirname(tree.locate(file.key)) for file in found["tfrecord"]}
    if len(rest) > 1 and all(map(_is_dataset, folders)):
        tables = found.get("table", [])
        tables = [f for f in tables if posixpath.dirname(tree.locate(f.key)) not in folders]
        others = found | {"table": tables, "tfrecord": []}
        return {name: files for name, files in others.items() if files}
    return rest


def _format_of(tree: Tree, file: File) -> str | None:
    path = tree.locate(file.key)
    named = file if file.key else File(posixpath.basename(path), file.size, file.kind)
    if is_array(named):
        return "arrays"
    if is_table(named):
        return "table"
    is_lone_image = not file.key and named.extension in IMAGE_EXTENSIONS
    if is_lone_image or is_image(tree, file):
        return "images"
    return "tfrecord" if is_shard(path, file) else None
