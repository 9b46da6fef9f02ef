"""Noticing files that label the images, so that they never go unread in silence."""

import itertools
import posixpath
import shlex
from collections.abc import Sequence

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.errors import ShardmillError, UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.sources.images.branches import MASK_SUFFIX, Prober
from shardmill.sources.images.imagenet import stem
from shardmill.sources.tables import columns, formats
from shardmill.storage.tree import File, Folder, Tree

_FORMATS = {".xml": "voc", ".json": "coco", ".txt": "yolo"}
_MASK_ENDING = f"{MASK_SUFFIX}.png"
_NOT_LABELS = ("submission", "loc_val_solution", "loc_train_solution")
_TABLES_TO_TRY = 5
_ROWS_TO_TRY = 200
_IMAGES_TO_TRY = 20_000


def check_none_unread(tree: Tree, tables: Sequence[File]) -> None:
    alone = "To convert the images alone, pass --format images."
    if annotation := _find_annotation(tree):
        if annotation.endswith(_MASK_ENDING):
            raise UsageError(
                f"{tree.locate(annotation)} looks like a mask, and would be stored as an image. "
                f"To pair the masks, pass --masks {shlex.quote(tree.roots[''])}. To store them "
                "as images, pass --format images."
            )
        format = _FORMATS[posixpath.splitext(annotation)[1].lower()]
        raise UsageError(
            f"{tree.locate(annotation)} looks like an annotation, and would go unread. If it is "
            f"{format.upper()}, pass --format {format}. {alone}"
        )
    candidates = [t for t in tables if not any(word in t.key.lower() for word in _NOT_LABELS)]
    for table in candidates[:_TABLES_TO_TRY]:
        if column := _column_of_images(tree, table):
            raise UsageError(
                f"{tree.locate(table.key)} lists the images, and would go unread. To read it, "
                f"pass --image-column {shlex.quote(column)}, and --label-column for its labels. "
                f"{alone}"
            )


def _column_of_images(tree: Tree, table: File) -> str | None:
    path, settings = tree.locate(table.key), TableSettings()
    try:
        rows = next(formats.read(path, next(formats.pieces(path, settings)), settings))
    except (ShardmillError, StopIteration):  # Such as a JSON file of settings.
        return None
    files = (file for file in tree.walk(Folder("")) if file.extension in IMAGE_EXTENSIONS)
    stems = {stem(file.key) for file in itertools.islice(files, _IMAGES_TO_TRY)}
    best, most = None, 0
    for name, column in rows.columns.items():
        try:
            cells = columns.cell_texts(column, settings)[:_ROWS_TO_TRY].drop_null().to_pylist()
        except ShardmillError:
            continue
        names = {posixpath.basename(str(cell).replace("\\", "/")) for cell in cells}
        named = sum(name in stems or stem(name) in stems for name in names)
        # Where not every image was listed, a few matches are all that can be expected.
        is_enough = named > len(cells) / 2 or (len(stems) > _IMAGES_TO_TRY / 2 and named > 2)
        if is_enough and named >= min(3, len(stems)) and named > most:
            best, most = name, named
    return best


def _find_annotation(tree: Tree) -> str | None:
    """A file that labels the images: one named after an image, or in an annotations folder."""
    prober = Prober(tree)
    image = prober.first_image(Folder(""))
    if image is None or not image.key:
        return None
    for ending in (*_FORMATS, _MASK_ENDING):
        key = posixpath.splitext(image.key)[0] + ending
        if storage.exists(tree.locate(key)) and not tree.is_ignored(key) and not tree.include:
            return key
    names = image.key.split("/")
    for depth in range(len(names)):
        for folder in prober.subfolders(Folder("/".join(names[:depth]))):
            if posixpath.basename(folder.key).lower() in ("annotations", "labels"):
                files = (file for file in tree.walk(folder) if file.kind == "file")
                if key := next((f.key for f in files if f.extension in _FORMATS), ""):
                    return key
    return None
