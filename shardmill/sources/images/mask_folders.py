"""Noticing masks that would be stored as images: in a folder of their own, or among them."""

import glob
import itertools
import posixpath
import re
import shlex
from collections.abc import Sequence

from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.sources.annotated.pairs import stem_of
from shardmill.sources.images.branches import MASK_SUFFIX, Prober
from shardmill.storage.tree import File, Folder, Tree

_IMAGES = re.compile(r"(.*[\W_])?(jpeg|png)?(images?|imgs?|leftimg8bit)(tr|[\W_].*)?")
_MASKS = re.compile(
    r"(.*[\W_])?(masks?|labels?|annotations?|ann|trimaps?|seg|segmentation\w*|gt|gtfine"
    r"|ground.?truths?)(tr|[\W_].*)?"
)
_MARKED = re.compile(r"(.+)([_.-](?:mask|seg|segmentation|gt))(\.\w+)", re.IGNORECASE)
_FOLDERS_TO_TRY, _SUBFOLDERS_TO_TRY = 12, 3


def check_no_mask_among(tree: Tree, images: Sequence[File]) -> None:
    """A mask has an image's path and a suffix, as a_seg.png does beside a.jpg."""
    paths = {posixpath.splitext(file.key)[0] for file in images}
    for file in images:
        match = _MARKED.fullmatch(file.key)
        if match and match[1] in paths and match[3].lower() not in (".jpg", ".jpeg"):
            pairing = "move them to a folder of their own, and name it with --masks"
            if match[2] == MASK_SUFFIX:
                pairing = f"pass --masks {shlex.quote(tree.roots[''])}"
            raise UsageError(
                as_text(
                    f"{tree.locate(file.key)} looks like a mask, and would be stored as an image. "
                    f"To pair the masks, {pairing}. To leave them out, pass "
                    f"--exclude '*{match[2]}{match[3]}'. To store them as images, pass "
                    "--format images."
                )
            )


def check_no_mask_folder(prober: Prober) -> None:
    """It takes both names: `mask` and `no_mask` are real classes."""
    waiting = [Folder(key) for key in prober.tree.roots]
    for parent in itertools.islice(waiting, _FOLDERS_TO_TRY):
        children = prober.subfolders(parent)
        names = {child: posixpath.basename(child.key).lower() for child in children}
        masks = [child for child in children if _MASKS.fullmatch(names[child])]
        images = [c for c in children if c not in masks and _IMAGES.fullmatch(names[c])]
        image_folder = next(filter(prober.first_image, images), None)
        mask_folder = image_folder and next(filter(prober.first_image, masks), None)
        if image_folder and mask_folder and _are_a_pair(prober, image_folder, mask_folder):
            raise UsageError(as_text(_advice(prober, image_folder, mask_folder)))
        waiting += children[:_SUBFOLDERS_TO_TRY]


def _are_a_pair(prober: Prober, images: Folder, masks: Folder) -> bool:
    """Names such as `face_images` may be classes, so their files must match too."""
    if posixpath.basename(images.key).isalnum():
        return True
    image, mask = prober.first_image(images), prober.first_image(masks)
    return bool(image and mask and stem_of(mask.key).startswith(stem_of(image.key)))


def _advice(prober: Prober, images: Folder, masks: Folder) -> str:
    source, folder = (shlex.quote(prober.tree.locate(each.key)) for each in (images, masks))
    pattern = shlex.quote(glob.escape(posixpath.basename(masks.key)))
    return (
        f"{folder} looks like a folder of masks, which would be stored as images. To pair them, "
        f"give {source} as SOURCE and pass --masks {folder}. To leave them out, pass "
        f"--exclude {pattern}. To store them as images, pass --format images."
    )
