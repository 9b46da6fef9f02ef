"""Audio and video in anyone's shards: figures, findings and pictures."""

import csv
import io
import json
import struct
import wave

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from image_inputs import encoded, photo, serialized
from PIL import Image

import shardmill
from shardmill.config.inspect import InspectOptions
from shardmill.inspection.look import inspect_dataset
from shardmill.validation.report.spectrogram import spectrogram
from shardmill.validation.sounds import measure_sound


def tone(hertz, seconds=0.5, rate=8000, gain=0.5):
    return gain * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)


def wav(samples, rate=8000):
    whole = (np.clip(samples, -1, 1) * 32767).astype("<i2")
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((whole[0].size, 2, rate, 0, "NONE", ""))
        writer.writeframes(whole.tobytes())
    return file.getvalue()


def tagged(data):
    """The same samples, after a chunk of an odd size."""
    body = data[8:36] + b"LIST\3\0\0\0abc\0" + data[36:]
    return b"RIFF" + struct.pack("<I", len(body)) + body


def video(label, frames):
    record = tf.train.SequenceExample()
    record.context.feature["clip/label/index"].int64_list.value.append(label)
    record.context.feature["clip/label/text"].bytes_list.value.append([b"run", b"sit"][label])
    for frame in frames:
        record.feature_lists.feature_list["image/encoded"].feature.add().bytes_list.value.append(
            frame
        )
    return record.SerializeToString()


def validated(folder, **splits):
    for split, rows in splits.items():
        with tf.io.TFRecordWriter(str(folder / f"{split}.tfrecord")) as writer:
            for row in rows:
                writer.write(serialized(row))
    shardmill.validate(str(folder / "*.tfrecord"), report=str(folder / "report"))
    report = json.loads((folder / "report/report.json").read_text())
    found = {
        finding["code"]: [(e["shard"].split(".")[0], e["record"]) for e in finding["examples"]]
        for finding in report["findings"]
    }
    return folder, report["splits"], found


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    def rows(*clips):
        return [{"speech": data, "label": label} for data, label in clips]

    train = rows(
        *((wav(tone(310)), 0), (tagged(wav(tone(310))), 0), (wav(tone(410)), 1)),
        *((wav(tone(510)), 0), (wav(tone(510)), 1), (wav(tone(610))[:-100], 0)),
        *((wav(0.2 + tone(710, gain=3e-4)), 1), (wav(tone(210, gain=2)), 1)),
        (wav(tone(310), 16000), 0),  # The first one's samples, at another rate.
    )
    test = rows((wav(tone(410)), 1), (wav(np.c_[tone(90, 2), tone(95, 2)]), 0))
    return validated(tmp_path_factory.mktemp("sounds"), train=train, test=test)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    a, b, c, d = (encoded(photo(seed)) for seed in range(4))
    small = encoded(photo(5, (48, 36)))
    train = [video(0, [a] * 11 + [b]), video(0, [a] * 11 + [b]), video(1, [b, a]), video(1, [a, b])]
    train += [video(1, [c, d[:-200]]), video(0, [c, small])]
    test = [video(1, [b, a]), video(0, [a, c, d])]
    return validated(tmp_path_factory.mktemp("videos"), train=train, test=test)


def test_each_fault_of_a_sound_is_named_and_no_other(sounds):
    assert sounds[2] == {
        "undecodable_audio": [("train", 5)],
        "duplicate": [("train", 1), ("train", 4)],
        "leakage": [("test", 0)],
        "label_conflict": [("train", 4)],
        "silent": [("train", 6)],
        "clipped": [("train", 7)],
    }


def test_fixes_drop_a_damaged_clip_and_only_score_the_notices(sounds):
    with open(sounds[0] / "report/fixes.csv", encoding="utf-8-sig") as file:
        rows = {row["code"]: row for row in csv.DictReader(file)}
    assert rows["undecodable_audio"]["action"] == "drop"
    for code in ("silent", "clipped"):
        assert rows[code]["action"] != "drop" and 0.5 < float(rows[code]["score"]) < 1


def test_dedupe_keeps_one_of_a_wav_and_its_flac(tmp_path):
    (source := tmp_path / "clips").mkdir()
    (source / "a.wav").write_bytes(wav(tone(300)))
    (source / "b.wav").write_bytes(wav(tone(400)))
    soundfile.write(source / "a copy.flac", *soundfile.read(source / "a.wav", dtype="int16"))
    shardmill.convert(str(source), str(tmp_path / "out"), dedupe=True)
    (left_out,) = map(json.loads, (tmp_path / "out/left_out.jsonl").read_text().splitlines())
    assert (left_out["id"], left_out["same_as"]) == ("a copy.flac", "a.wav")


def test_durations_rates_and_channels_are_given_for_each_split(sounds):
    train, test = (sounds[1][split]["features"]["speech"]["audio"] for split in ("train", "test"))
    assert train["sample_rates"] == {"8000": 7, "16000": 1}
    assert train["total_seconds"] == 3.75
    assert test["seconds"] == {"min": 0.5, "max": 2, "mean": 1.25}
    assert test["channels"] == {"1": 1, "2": 1}
    page = (sounds[0] / "report/report.html").read_text()
    assert "2 clips, 2.5 s in all" in page and 'class="photo"' in page


@pytest.mark.parametrize("format", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_plain_kind_of_wav_measures_alike(format, subtype):
    soundfile.write(file := io.BytesIO(), np.c_[tone(0), tone(400)], 8000, subtype, format=format)
    sound = measure_sound(0, file.getvalue())
    assert (sound.rate, sound.frames, sound.channels, sound.clipped) == (8000, 4000, 2, 0)
    assert sound.level == pytest.approx(0.5 / 2**0.5, rel=0.02)


def test_a_wav_that_is_cut_anywhere_is_damaged():
    data = tagged(wav(tone(300, 0.002)))
    assert all(measure_sound(0, data[:size]).is_damaged for size in range(1, len(data)))


def test_a_long_clip_is_judged_by_its_own_peak():
    flat = np.clip(tone(50, 140), -0.3, 0.3)
    assert measure_sound(0, wav(flat)).clipped > 0.5
    assert measure_sound(0, wav(np.r_[flat, 0.9, -0.9])).clipped == 0


def test_a_spectrogram_rises_with_the_pitch():
    picture = spectrogram(wav(np.r_[tone(300), tone(3000)]), 100)
    early, late = np.asarray(picture.convert("L"))[:, [20, 80]].argmax(axis=0)
    assert early == pytest.approx(81, abs=3) and late == pytest.approx(12, abs=3)


def test_clips_are_compared_whole_and_their_frames_checked(videos):
    _, splits, found = videos
    assert found == {
        "undecodable_image": [("train", 4)],
        "shape_mismatch": [("train", 5)],
        "duplicate": [("train", 1)],
        "leakage": [("test", 0)],
    }
    assert splits["train"]["classes"] == {"run": 3, "sit": 3}
    assert splits["test"]["features"]["image/encoded"]["steps"] == {"min": 2, "max": 3, "mean": 2.5}


def test_inspect_describes_a_sound_and_extracts_it(sounds, tmp_path):
    options = InspectOptions(index=0, extract=str(tmp_path), sheet=str(tmp_path / "sheet.png"))
    found = inspect_dataset(str(sounds[0] / "test.tfrecord"), options)
    assert "WAV, 0.50 s, 8,000 Hz, 1 channel" in found.to_text()
    assert [path.read_bytes() for path in tmp_path.rglob("*.wav")] == [wav(tone(410))]


def test_a_sheet_shows_a_video_from_its_first_frame_to_its_last(videos, tmp_path):
    options = InspectOptions(index=0, sheet=str(tmp_path / "sheet.png"))
    assert "12 frames" in inspect_dataset(str(videos[0] / "train.tfrecord"), options).to_text()
    sheet = Image.open(tmp_path / "sheet.png")
    for left, seed in (12, 0), (sheet.width - 172, 1):
        shown = np.asarray(sheet.crop((left, 48, left + 160, 168)), int)
        assert abs(shown - np.asarray(photo(seed, (160, 120)))).mean() < 12
