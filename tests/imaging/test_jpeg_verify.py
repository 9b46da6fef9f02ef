"""An unchanged JPEG is checked in grey at 1/8 scale. That must refuse what a full decode does."""

import random

import pytest
from image_samples import picture, saved

from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage

KINDS = [
    ("RGB", {"subsampling": "4:4:4"}),
    ("RGB", {"subsampling": "4:2:2", "restart_marker_rows": 1}),
    ("RGB", {"subsampling": "4:2:0", "optimize": True}),
    ("RGB", {"progressive": True}),
    ("RGB", {"keep_rgb": True}),
    ("L", {}),
    ("CMYK", {}),
]


def damaged(sound, chance):
    """Changed, wiped, lost or added bytes, as often in the header as anywhere."""
    start = chance.randrange(2, chance.choice([700, len(sound)]))
    length = chance.choice([1, 1, 2, 40])
    flipped = bytes([sound[start] ^ 1 << chance.randrange(8)])
    noise = chance.randbytes(length)
    patch, replaced = chance.choice(
        [(flipped, 1), (noise, length), (bytes(length), length), (b"", length), (noise, 0)]
    )
    return sound[:start] + patch + sound[start + replaced :]


def fault(check, data):
    try:
        check(data)
    except BadImage as error:
        return error.reason
    return None


@pytest.mark.parametrize(("mode", "options"), KINDS)
def test_the_quick_check_refuses_what_a_full_decode_does(mode, options):
    sound = saved(picture(131, 97).convert(mode), "jpeg", quality=90, **options)
    chance, reasons = random.Random(0), set()
    for _ in range(300):
        data = damaged(sound, chance)
        reasons.add(reason := fault(lambda data: open_image(data).read(1), data))
        assert fault(lambda data: open_image(data).verify(), data) == reason
    assert {None, "corrupt", "truncated"} <= reasons
