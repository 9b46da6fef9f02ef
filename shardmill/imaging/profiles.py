"""Conversion to sRGB, from an ICC profile or from nclx code points."""

import io
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from PIL import Image

from shardmill.imaging.channels import to_8_bits
from shardmill.imaging.errors import unsupported
from shardmill.imaging.source import CodePoints, Pixels

Conversion = Callable[[Pixels], Pixels]

# The many editions of the sRGB profile differ from each other by this many levels of 255.
_SRGB_TOLERANCE = 2
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}

# Red, green and blue as CIE x, y. All have the white D65.
_SRGB_PRIMARIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_PRIMARIES = {
    1: _SRGB_PRIMARIES,
    2: _SRGB_PRIMARIES,  # unspecified
    5: ((0.64, 0.33), (0.29, 0.60), (0.15, 0.06)),  # BT.601, 625 lines
    6: ((0.63, 0.34), (0.31, 0.595), (0.155, 0.07)),  # BT.601, 525 lines
    7: ((0.63, 0.34), (0.31, 0.595), (0.155, 0.07)),  # SMPTE 240
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),  # Display P3
}
_D65 = (0.3127, 0.3290)
# Viewers show the video curves (BT.709 and its kin) as sRGB's.
_SRGB_TRANSFERS = (1, 2, 6, 7, 13, 14, 15)
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}


@lru_cache(maxsize=32)
def conversion_to_srgb(profile: bytes | CodePoints, colors: int) -> Conversion | None:
    """For pixels of 1, 3 or 4 (CMYK) channels and no alpha. None where nothing need change."""
    if isinstance(profile, CodePoints):
        conversion: Conversion | None = _from_code_points(profile)
    else:
        conversion = _from_icc(profile, colors)
    if conversion is None or colors == 4:
        return conversion
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    probe = np.stack(np.meshgrid(*[levels] * colors), axis=-1).reshape(1, -1, colors)
    shift = np.abs(conversion(probe).astype(int) - probe).max()
    return conversion if shift > _SRGB_TOLERANCE else None


def _from_icc(profile: bytes, colors: int) -> Conversion | None:
    from PIL import ImageCms

    mode = _MODES[colors]
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        flags = ImageCms.Flags.NOOPTIMIZE if colors == 1 else ImageCms.Flags.NONE
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=flags)
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None  # damaged, or made for other channels: a viewer ignores it too

    def convert(pixels: Pixels) -> Pixels:
        height, width, channels = pixels.shape
        layout = mode if channels == colors else "RGBX"  # As `read_padded` gives them.
        image = Image.frombytes(mode, (width, height), pixels.tobytes(), "raw", layout)
        return np.asarray(transform.apply(image))

    if colors == 1:
        curve = convert(np.arange(256, dtype=np.uint8).reshape(1, 256, 1))[0, :, 1]
        return partial(_apply_curve, curve)
    return partial(_convert_any_depth, convert)


def _apply_curve(curve: Pixels, gray: Pixels) -> Pixels:
    if gray.dtype == np.uint16:
        curve = np.interp(np.arange(65536) / 257, np.arange(256), curve * 257.0).astype(np.uint16)
    return curve.take(gray)


def _convert_any_depth(convert: Conversion, pixels: Pixels) -> Pixels:
    if pixels.dtype == np.uint8:
        return convert(pixels)
    # Pillow converts 8 bits only, so the fine part of each sample is carried over unconverted.
    coarse = to_8_bits(pixels)
    shifted = pixels + (convert(coarse).astype(np.int32) - coarse) * 257
    return np.asarray(shifted.clip(0, 65535), np.uint16)


def _from_code_points(points: CodePoints) -> Conversion:
    if points.primaries not in _PRIMARIES or points.transfer not in (*_SRGB_TRANSFERS, *_GAMMAS):
        raise unsupported(
            f"an HDR or rare colour space (primaries {points.primaries}, "
            f"transfer {points.transfer})",
            "export it in sRGB",
        )
    matrix = np.linalg.solve(_to_xyz(_SRGB_PRIMARIES), _to_xyz(_PRIMARIES[points.primaries]))
    return partial(_apply_matrix, matrix.astype(np.float32), _GAMMAS.get(points.transfer))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> Pixels:
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, _D65))
    unscaled = np.column_stack(columns)
    return np.asarray(unscaled * np.linalg.solve(unscaled, white))


def _apply_matrix(matrix: Pixels, gamma: float | None, pixels: Pixels) -> Pixels:
    white = np.iinfo(pixels.dtype).max
    levels = np.linspace(0, 1, white + 1, dtype=np.float32)
    srgb_curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    curve = levels**gamma if gamma else srgb_curve
    converted = np.empty(pixels.shape, pixels.dtype)
    for top in range(0, len(pixels), 64):  # in strips, to bound the floats' memory
        light = curve[pixels[top : top + 64]]
        if light.shape[2] == 3:
            light = np.einsum("yxi,oi->yxo", light, matrix).clip(0, 1)
        coded = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
        converted[top : top + 64] = np.rint(coded * white)
    return converted
