"""One video file becomes the right frames, or a rejection that names the cause."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from video_files import numbered, save_video

from shardmill import limits
from shardmill.imaging.errors import BadImage
from shardmill.imaging.settings import ImageSettings
from shardmill.video.sampling import sample_clip
from shardmill.workers import stalls

each_kind = pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.avi", "a.mkv"])


def sample(data, fps=None, max_frames=None):
    return sample_clip(io.BytesIO(data), ImageSettings(encoding="png"), fps, max_frames)


def pixels(clip):
    return np.array([Image.open(io.BytesIO(frame.data)) for frame in clip.frames], int)


def numbers(clip):
    return np.rint(pixels(clip)[:, 20:, 30:].mean((1, 2, 3)) / 8).tolist()


def reason(data, **options):
    with pytest.raises(BadImage) as caught:
        sample(data, **options)
    return caught.value.reason


@each_kind
def test_every_frame_is_kept_or_those_at_the_rate(tmp_path, name):
    data = save_video(tmp_path / name).read_bytes()
    whole = sample(data)
    assert numbers(whole) == list(range(20))
    assert (whole.timestamps[:2], whole.end, whole.frame_rate) == ([0, 40_000], 800_000, 25)
    assert numbers(sample(data, 5)) == [0, 5, 10, 15]
    assert numbers(sample(data, 50, 5)) == [0, 0, 1, 1, 2]
    assert [sample(data, 5, most).is_shortened for most in (3, 4)] == [True, False]


@pytest.mark.parametrize("name", ["a.mkv", "a.webm"])
def test_a_variable_rate_and_a_late_start_are_sampled_by_time(tmp_path, name):
    times = [5000 + time for time in (0, 40, 80, 120, 600, 640, 1000)]
    clip = sample(save_video(tmp_path / name, times).read_bytes(), 5)
    assert numbers(clip) == [0, 3, 3, 4, 5, 6]
    assert clip.timestamps == list(range(0, 1_000_001, 200_000))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("flips", [False, True])
def test_frames_are_upright(tmp_path, turns, flips):
    path = save_video(tmp_path / "a.mp4", [0], lambda s: s.set_display_rotation(90 * turns, flips))
    expected = np.rot90(numbered(0), turns)[:, :: -1 if flips else 1]
    assert np.abs(pixels(sample(path.read_bytes()))[0] - expected).mean() < 4


def test_pixels_become_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    data = save_video(tmp_path / "a.mp4", [0], widen).read_bytes()
    assert pixels(sample(data)).shape == (1, 32, 72, 3)


@pytest.mark.parametrize(("matrix", "code"), [("ITU709", 1), ("ITU601", 6)])
@pytest.mark.parametrize("levels", [1, 2])
def test_colours_follow_the_stated_range_and_matrix(tmp_path, matrix, code, levels):
    def state(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = code, levels
        stream.options = {"qp": "0"}

    path = save_video(tmp_path / "a.mp4", [0], state, dst_colorspace=matrix, dst_color_range=levels)
    assert np.abs(pixels(sample(path.read_bytes()))[0, 2, 4] - (200, 30, 30)).max() <= 3


@each_kind
def test_a_cut_file_is_rejected_even_if_its_start_would_do(tmp_path, name):
    data = save_video(tmp_path / name).read_bytes()
    assert reason(data[:-30], max_frames=1) == "truncated"


@each_kind
def test_a_damaged_file_is_rejected(tmp_path, name):
    data = save_video(path := tmp_path / name).read_bytes()
    with av.open(path) as file:
        places = [packet.pos for packet in file.demux() if packet.size]
    start, stop = places[8] + 2, places[12]
    assert reason(data[:start] + bytes(stop - start) + data[stop:]) == "corrupt"


def test_what_has_no_frames_of_its_own_is_rejected(tmp_path):
    other = save_video(tmp_path / "a.mp4")
    assert reason(f"ffconcat version 1.0\nfile '{other}'\n".encode()) == "unsupported_format"
    with av.open(sound := io.BytesIO(), "w", "mp4") as file:
        stream = file.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        frame.rate = 8000
        file.mux([*stream.encode(frame), *stream.encode()])
    with pytest.raises(BadImage, match="sound, but no video"):
        sample(sound.getvalue())


def test_too_many_frames_are_rejected_with_advice(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLIP_BYTES", 2**20)
    data = save_video(tmp_path / "a.mkv", [0, 10**9]).read_bytes()
    with pytest.raises(BadImage, match="--fps, --max-frames or --resize"):
        sample(data, 1000)


def test_each_frame_is_a_sign_of_progress(tmp_path, monkeypatch):
    signs = []
    monkeypatch.setattr(stalls, "next_image", lambda: signs.append(1))
    sample(save_video(tmp_path / "a.mp4").read_bytes(), 0.1)
    assert len(signs) >= 20
