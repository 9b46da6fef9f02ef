"""Masks written without our own code, and read back by TensorFlow."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def saved(pixels, format="PNG", palette=None, **keywords):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(bytes(np.array(palette, np.uint8)))
    image.save(stream := io.BytesIO(), format, **keywords)
    return stream.getvalue()


def gray_png(ids, depth):
    """Pillow writes no greyscale of 2 or 4 bits."""
    bits = np.unpackbits(ids[..., None], axis=2)[..., -depth:].reshape(len(ids), -1)
    rows = np.pad(np.packbits(bits, axis=1), ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", *ids.shape[::-1], depth, 0, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def decoded(png, dtype="uint8"):
    import tensorflow as tf

    pixels = tf.io.decode_png(png, dtype=dtype).numpy()
    assert pixels.shape[2] == 1
    return pixels[..., 0]


def random_ids(count, dtype=np.uint8, shape=(30, 40), seed=0):
    return np.random.default_rng(seed).integers(0, count, shape).astype(dtype)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
