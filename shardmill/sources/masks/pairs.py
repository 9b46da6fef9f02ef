"""Which mask is whose: by relative path, and then by a name that only one of each has."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from shardmill.messages import as_text, listed
from shardmill.sources.labels import class_name
from shardmill.sources.split_names import split_named


@dataclass
class Pairs:
    masks: dict[str, str] = field(default_factory=dict)  # By image.
    doubts: dict[str, str] = field(default_factory=dict)  # Why its mask is unknown, by image.
    strays: list[str] = field(default_factory=list)  # Masks with no image.


def pair(
    images: Collection[str],
    masks: Collection[str],
    excluded: Collection[str],
    roots: Collection[str],
) -> Pairs:
    """All are keys. The masks of `excluded` images are no strays, and never another image's."""
    pairs, taken = Pairs(), set[str]()
    suffix = _shared_suffix([*images, *excluded], masks)

    def settle(its_images: list[str], its_masks: list[str], is_sure: bool) -> None:
        taken.update(its_masks)
        if is_sure and len(its_images) == len(its_masks) == 1:
            pairs.masks[its_images[0]] = its_masks[0]
            return
        other = "use --exclude" if len(its_masks) == 1 else "remove the spare masks"
        doubt = as_text(
            f"names don't settle which mask ({listed(its_masks)}) goes with which image "
            f"({listed(its_images)}); give a mask its image's path, or {other}"
        )
        pairs.doubts.update(dict.fromkeys(its_images, doubt))

    def waiting(keys: Iterable[str]) -> Iterable[str]:
        return (key for key in keys if key not in pairs.masks and key not in pairs.doubts)

    by_path = _grouped(masks, lambda key: without_extension(key).removesuffix(suffix))
    wrappers = _wrappers(key for key in images if key.partition("/")[0] not in roots)
    for keys in (images, excluded):
        for wrapper in wrappers:
            inside = (key for key in waiting(keys) if key.startswith(wrapper))
            for path, found in _grouped(inside, without_extension).items():
                its_masks = by_path.pop(path.removeprefix(class_name(wrapper)), [])
                if its_masks and keys is images:
                    settle(found, its_masks, True)
                taken.update(its_masks)

    def image_stem(mask: str) -> str:
        return stem(mask).removesuffix(suffix)

    image_stems, mask_stems = _grouped(images, stem), _grouped(masks, image_stem)
    for name, found in _grouped(waiting(images), stem).items():
        if free := [mask for mask in mask_stems.get(name, ()) if mask not in taken]:
            is_unique = len(image_stems[name]) == len(mask_stems[name]) == 1
            settle(found, free, is_unique and not _in_other_splits(found[0], free[0]))

    left_out = set(map(stem, excluded))
    pairs.strays = [key for key in masks if key not in taken and image_stem(key) not in left_out]
    return pairs


def without_extension(key: str) -> str:
    return class_name(posixpath.splitext(key)[0])


def stem(key: str) -> str:
    return without_extension(posixpath.basename(key))


def split_of(key: str) -> str | None:
    """The split that the first of its folders to be named like one gives."""
    return next(filter(None, map(split_named, key.split("/")[:-1])), None)


def _shared_suffix(images: Iterable[str], masks: Iterable[str]) -> str:
    """What every mask adds to its image's name, such as _mask, where no names are the same."""
    names, stems = set(map(stem, images)), set(map(stem, masks))
    if names & stems:
        return ""
    ending = posixpath.commonprefix([name[::-1] for name in stems])[::-1]
    endings = (ending[start:] for start, mark in enumerate(ending) if mark in "_-. ")
    # One with no letter, as in 7_1, is likelier a part of another image's name.
    words = [each for each in endings if any(map(str.isalpha, each))]
    return next((w for w in reversed(words) if names & {s.removesuffix(w) for s in stems}), "")


def _in_other_splits(image: str, mask: str) -> bool:
    """Numbering often starts again in each split. val, valid and validation are one."""
    return len({split[:3] for split in map(split_of, (image, mask)) if split}) > 1


def _wrappers(images: Iterable[str]) -> list[str]:
    """What a path may be relative to: SOURCE, and each folder that holds all the images."""
    shared: list[str] | None = None
    for folder in {posixpath.dirname(key) for key in images}:
        names = folder.split("/") if folder else []
        shared = names if shared is None else list(posixpath.commonprefix([shared, names]))
    names = shared or []
    return ["".join(f"{name}/" for name in names[:depth]) for depth in range(len(names) + 1)]


def _grouped(keys: Iterable[str], name: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in keys:
        groups[name(key)].append(key)
    return dict(groups)
