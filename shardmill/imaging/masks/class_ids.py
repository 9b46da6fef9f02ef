"""From a mask's samples to a class id for each pixel."""

import contextlib

import numpy as np

from shardmill.errors import UsageError
from shardmill.imaging.errors import BadImage
from shardmill.imaging.files import read_image_file
from shardmill.imaging.masks.colors import MAX_MASK_ID, ColorMap, spelled
from shardmill.imaging.masks.samples import MaskSamples, read_samples
from shardmill.imaging.png import SIGNATURE
from shardmill.imaging.source import Pixels
from shardmill.messages import as_text, counted


def class_ids(samples: MaskSamples, color_map: ColorMap | None, path: str) -> Pixels:
    """Height × width. With a colour map every mask is read by its colours, even a grey one."""
    values = _without_alpha(_whole_numbers(samples.values))
    if color_map:
        return _look_up(
            values if samples.colors is None else samples.colors[values[..., 0]], color_map
        )
    colored = (values != values[..., :1]).any(axis=2)
    if colored.any():
        color = spelled(tuple(values.reshape(-1, 3)[colored.argmax()]))
        raise UsageError(
            f"{as_text(path)} holds colours, such as {color}, and not class ids. "
            "Pass --color-map FILE, with a line such as `road 128 64 128` for each class."
        )
    return values[..., 0]


def check_needs_no_map(path: str) -> None:
    """Before launch. Only a PNG is tried, since other decoders could bring this process down."""
    with contextlib.suppress(BadImage, FileNotFoundError, PermissionError):
        if (content := read_image_file(path)).startswith(SIGNATURE):
            class_ids(read_samples(content), None, path)


def _whole_numbers(values: Pixels) -> Pixels:
    """A TIFF may hold signed, 32-bit or floating-point samples."""
    if values.dtype in (np.uint8, np.uint16):
        return values
    is_id = (values >= 0) & (values <= MAX_MASK_ID) & (values == np.floor(values))
    if not is_id.all():
        raise BadImage(
            "bad_mask",
            f"it holds the value {values[~is_id][0]}, and ids are whole numbers from 0 to "
            f"{MAX_MASK_ID:,}",
        )
    return values.astype(np.uint16)


def _without_alpha(values: Pixels) -> Pixels:
    """Alpha may be dropped only where it says nothing that the colours don't."""
    if values.shape[2] not in (2, 4):
        return values
    colors, alpha = values[..., :-1], values[..., -1]
    if alpha.min() != alpha.max():
        keys = _packed(colors)
        if len(np.unique(keys << 16 | alpha)) > len(np.unique(keys)):
            raise BadImage(
                "bad_mask",
                "pixels of one colour differ in transparency, so their class is unclear; "
                "export it without alpha",
            )
    return colors


def _packed(colors: Pixels) -> Pixels:
    """One number for each colour. A grey level counts as red, green and blue alike."""
    keys = np.zeros(colors.shape[:-1], np.uint64)
    for channel in range(3):
        keys <<= 16
        keys |= colors[..., channel % colors.shape[-1]]
    return keys


def _look_up(colors: Pixels, color_map: ColorMap) -> Pixels:
    if colors.dtype == np.uint16 and colors.max() > 255 and not (colors % 257).any():
        colors = colors // 257  # 8-bit colours, saved with 16.
    ordered = sorted(color_map.ids)
    known, keys = _packed(np.array(ordered, np.uint8)), _packed(colors)
    places = np.searchsorted(known[:-1], keys)
    unknown = known[places] != keys
    if unknown.any():
        found, first, counts = np.unique(keys[unknown], return_index=True, return_counts=True)
        color = np.broadcast_to(colors[unknown][first[counts.argmax()]], 3)
        others = f", and {counted(len(found) - 1, 'other')}" if len(found) > 1 else ""
        raise BadImage(
            "unknown_color",
            f"--color-map lacks its colour {spelled(tuple(color))} "
            f"({counted(int(counts.max()), 'pixel')}){others}; add it, or mend the mask",
        )
    return np.array([color_map.ids[color] for color in ordered], np.uint16)[places]
