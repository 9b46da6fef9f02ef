"""A picture of a sound: time runs to the right, and pitch upwards on the mel scale."""

import numpy as np
from PIL import Image

from shardmill.validation.sounds import BadWav, open_wav

_WINDOW_SECONDS = 0.025
_MOST_WINDOWS = 8  # For a column, so that a long clip costs no more than a short one.
_MOST_CHANNELS = 8
# In dB of full scale. It is the same for all clips, so that a quiet one looks dark.
_BLACK, _WHITE = -100, -15
_COLORS = np.array([(6, 6, 24), (62, 22, 110), (176, 52, 112), (246, 136, 62), (254, 248, 190)])


def spectrogram(data: bytes, side: int) -> Image.Image | None:
    try:
        wav = open_wav(data)
    except BadWav:
        return None
    stored = wav.stored[:, :_MOST_CHANNELS]
    size = min(int(np.clip(wav.rate * _WINDOW_SECONDS, 64, 2048)), len(stored))
    if size < 4:
        return Image.new("RGB", (side, side), tuple(_COLORS[0]))
    each = int(np.clip(2 * len(stored) // (size * side), 1, _MOST_WINDOWS))
    starts = np.linspace(0, len(stored) - size, side * each).astype(np.intp).reshape(side, each)
    taper = np.hanning(size)
    taper *= 2 / taper.sum()
    mels = np.linspace(0, np.log1p(wav.rate / 2 / 700), side + 1)
    edges = np.expm1(mels) * 700 / wav.rate * 4 * size
    bins = np.minimum(edges[:-1].astype(np.intp), 2 * size)
    power = np.empty((side, side))
    for column, some in enumerate(starts):
        windows = wav.floats(stored[some[:, None] + np.arange(size)]).transpose(0, 2, 1)
        spectra = np.fft.rfft((windows - windows.mean(axis=2, keepdims=True)) * taper, 4 * size)
        power[::-1, column] = np.maximum.reduceat((abs(spectra) ** 2).mean(axis=(0, 1)), bins)
    decibels = 10 * np.log10(power + 1e-20)
    stops = np.linspace(_BLACK, _WHITE, len(_COLORS))
    planes = [np.interp(decibels, stops, plane) for plane in _COLORS.T]
    return Image.fromarray(np.dstack(planes).astype(np.uint8))
