"""One audio file to its stored WAV, read back with Python's own `wave`."""

import importlib.util
import io
import wave

import numpy as np
import pytest
import soundfile

from shardmill import limits
from shardmill.errors import UsageError
from shardmill.imaging.errors import BadImage
from shardmill.media.audio import Audio

NOISE = np.random.default_rng(0).integers(-9000, 9000, (20_000, 2), dtype=np.int16)


def saved(samples=NOISE, format="WAV", rate=16_000, **keywords):
    soundfile.write(file := io.BytesIO(), samples, rate, format=format, **keywords)
    return file.getvalue()


def stored(data, rate=None):
    with wave.open(io.BytesIO(Audio(rate).prepare(io.BytesIO(data)).data)) as file:
        assert file.getframerate() == (rate or 16_000)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return samples.reshape(-1, file.getnchannels())


def reason(data, rate=None):
    with pytest.raises(BadImage) as caught:
        stored(data, rate)
    return caught.value.reason


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "FLAC"])
def test_16_bits_are_exact(format):
    samples = np.vstack([NOISE, np.int16([[-32768, 32767]])])
    assert np.array_equal(stored(saved(samples, format)), samples)


@pytest.mark.parametrize("size", [bytes(4), b"\xff" * 4])
def test_a_streamed_wav_is_read_to_its_end(size):
    data = saved()
    assert np.array_equal(stored(data[:4] + size + data[8:40] + size + data[44:]), NOISE)


def test_a_flac_that_states_no_length_is_read_to_its_end():
    data = saved(format="FLAC")
    assert np.array_equal(stored(data[:22] + bytes(4) + data[26:]), NOISE)


@pytest.mark.parametrize("format", ["WAV", "RF64", "FLAC", "MP3", "OGG"])
def test_a_cut_file_is_rejected(format):
    data = saved(format=format)
    assert len(stored(data)) == len(NOISE)
    for size in (30, len(data) // 2, len(data) - 1):
        assert reason(data[:size]) in ("truncated", "corrupt")


def test_a_cut_between_pages_or_frames_is_rejected():
    ogg, mp3 = (
        saved(format="OGG"),
        saved(format="MP3", bitrate_mode="CONSTANT", compression_level=0),
    )
    assert reason(ogg[: ogg.rindex(b"OggS")]) == "truncated"
    assert reason(mp3[: -720 * 5]) == "truncated"  # Its frames have 720 bytes.


def test_an_mp3_is_read_to_its_end_whatever_its_header_says():
    data = saved(np.vstack([NOISE, NOISE * 0, NOISE * 0]), "MP3")
    bare = data[data.index(data[:2], data.index(b"LAME") + 36) :]
    assert b"Xing" in data
    assert b"Xing" not in bare
    assert 60_000 <= len(stored(bare)) < 62_000
    assert len(stored(data + data)) >= 120_000
    tagged = b"ID3\3\0\0\0\0\0\5hello" + data + b"TAG".ljust(128)
    assert np.array_equal(stored(tagged), stored(data))


def test_floats_are_rounded_and_clipped_and_counted():
    data = saved(np.array([1.4, 1.6, -1.6, 40_000, -40_000]) / 2**15, subtype="FLOAT")
    assert stored(data).ravel().tolist() == [1, 2, -2, 32767, -32768]
    clips = [Audio().prepare(io.BytesIO(each)) for each in (data, saved())]
    assert Audio().notes(clips) == {("re-encoded", "rounded to 16 bits and clipped"): 1}


def test_resampling_keeps_a_tone_and_removes_one_that_no_longer_fits():
    def tone(hertz, rate):
        return 8000 * np.sin(2 * np.pi * hertz * np.arange(2 * rate) / rate)

    data = saved(np.int16(tone(440, 44_100) + tone(9000, 44_100)), rate=44_100)
    assert np.abs(stored(data, 8000).ravel() - tone(440, 8000))[200:-200].max() < 3


def test_what_is_no_usable_sound_is_rejected(monkeypatch):
    assert reason(b"") == reason(saved(NOISE[:0])) == "empty"
    assert reason(b"<html>") == reason(saved(format="OGG") * 2) == "unsupported_format"
    assert reason(saved(np.array([np.nan]), subtype="FLOAT")) == "corrupt"
    monkeypatch.setattr(limits, "AUDIO_SAMPLES", NOISE.size - 1)
    assert reason(saved()) == "too_large"
    assert len(stored(saved(), 8000)) == len(NOISE) // 2


def test_a_missing_extra_gives_the_line_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install 'shardmill\[audio\]'"):
        Audio.versions()
