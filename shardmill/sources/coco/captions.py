"""COCO's captions: annotations with a text and no object, mostly in a file of their own."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardmill import storage
from shardmill.records.annotations import AnnotatedImage
from shardmill.sources.annotated.fields import KnownFields
from shardmill.storage.tree import Tree

FIELDS = KnownFields("id image_id caption")
_PREFIX = "captions_"


@dataclass(frozen=True)
class CaptionedImage(AnnotatedImage):
    captions: tuple[str, ...] = ()


def is_caption(annotation: Mapping[str, Any]) -> bool:
    is_object = annotation.get("category_id") is not None or annotation.get("bbox")
    return "caption" in annotation and not is_object


def text_of(caption: Any) -> bytes | None:
    """As written. None where it is no text."""
    return caption.encode("utf-8", "backslashreplace") if isinstance(caption, str) else None


def companions(tree: Tree, keys: Sequence[str]) -> dict[str, str]:
    """By a file of objects, the key of its captions: captions_val.json for instances_val.json."""
    found = {}
    for key in keys:
        folder, name = posixpath.split(key)
        if key in tree.roots or name.startswith(_PREFIX):
            continue
        endings = (name.split("_", n)[-1] for n in range(name.count("_") + 1))
        for other in (posixpath.join(folder, _PREFIX + ending) for ending in endings):
            is_chosen = other in keys or not (tree.pattern or tree.is_ignored(other))
            if is_chosen and storage.is_file(tree.locate(other)):
                found[key] = other
                break
    return found
