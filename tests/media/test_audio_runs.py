"""Folders and tables of audio, through the command."""

import io
import tarfile

import apache_beam as beam
import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
from support import manifest, rejects, save_images

import shardmill
from shardmill.config.convert import ConvertOptions
from shardmill.sources.opening import open_source
from shardmill.transforms import BuildExamples, ReadSource, WriteShards

NAMES = ["cat/0.wav", "cat/1.flac", "dog/2.wav"]


def samples_of(name):
    number = NAMES.index(name)
    return np.random.default_rng(number).integers(-9000, 9000, (800 + number, 1), dtype=np.int16)


@pytest.fixture
def sounds(tmp_path):
    for name in NAMES:
        (path := tmp_path / "sounds" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples_of(name), 8000)
    return tmp_path / "sounds"


def test_a_rerun_decodes_only_what_is_new_and_refuses_another_rate(sounds, tmp_path):
    output = tmp_path / "out"
    (sounds / "dog/cut.wav").write_bytes((sounds / "dog/2.wav").read_bytes()[:-2])
    shardmill.convert(sounds, output)
    assert [(r["source"], r["reason"]) for r in rejects(output)] == [("dog/cut.wav", "truncated")]
    before = manifest(output)
    assert before["format_version"] == 2
    (batch,) = shardmill.load(output, "train", batch_size=3)
    for path, audio in zip(batch["path"].numpy(), batch["audio"].to_list(), strict=True):
        assert np.array_equal(np.array(audio) * 2**15, samples_of(path.decode()))

    soundfile.write(sounds / "dog/fast.wav", np.zeros(9), 44_100)
    with pytest.raises(shardmill.UsageError, match=r"has 8000 Hz, and dog/fast.wav"):
        shardmill.convert(sounds, output)
    assert manifest(output) == before

    soundfile.write(sounds / "dog/fast.wav", np.zeros(9), 8000)
    result = shardmill.convert(sounds, output, container="webdataset")
    assert (result.reused, result.encoded) == (3, 1)
    with tarfile.open(next(output.glob("*.tar"))) as tar:
        clips = [tar.extractfile(m).read() for m in tar if m.name.endswith(".wav")]
    assert sorted(soundfile.info(io.BytesIO(clip)).frames for clip in clips) == [9, 800, 801, 802]
    assert sorted(len(r["audio"]) for r in shardmill.read(output, "train")) == [9, 800, 801, 802]


def test_a_table_names_clips_which_a_function_cuts(sounds, tmp_path):
    (sounds / "metadata.csv").write_text("file_name\n" + "\n".join([*NAMES, "gone.wav"]))
    (code := tmp_path / "cut.py").write_text(
        "def cut(record):\n    return record | {'audio': record['audio'][:100, 0]}\n"
    )
    output = tmp_path / "out"
    result = shardmill.convert(
        sounds, output, audio_column="file_name", map=f"{code}:cut", container="parquet"
    )
    assert not result.skipped
    assert [r["reason"] for r in rejects(output)] == ["missing"]
    table = pq.read_table(next(output.glob("data/*.parquet")))
    assert b'"audio": {"_type": "Audio"}' in table.schema.metadata[b"huggingface"]
    assert table["samples"].to_pylist() == [100] * 3
    for row in table.to_pylist():
        samples, rate = soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="int16")
        assert rate == 8000
        assert np.array_equal(samples, samples_of(row["file_name"])[:100, 0])


def test_on_a_rerun_of_audio_the_commoner_kind_of_file_decides(sounds):
    def detected():
        return open_source(str(sounds), "", ConvertOptions(), (), "audio").describe()

    save_images(sounds, "cat/cover.jpg")
    assert detected() == "audio"
    save_images(sounds, "dog/a.jpg", "dog/b.jpg")
    assert detected() == "images"


def test_a_step_of_ones_own_gets_samples_and_keeps_every_label(sounds, tmp_path):
    with beam.Pipeline() as pipeline:
        clips = pipeline | ReadSource(sounds, sample_rate=4000)
        halves = clips | beam.Map(lambda clip: clip | {"audio": clip["audio"][:50] / 2})
        _ = halves | BuildExamples() | WriteShards(tmp_path / "out")
    found = shardmill.read(tmp_path / "out", "train")
    assert sorted(int(record["label"]) for record in found) == [0, 0, 1]
    assert {(r["audio"].shape, r["samples"], r["sample_rate"]) for r in found} == {
        ((50, 1), 50, 4000)
    }


@pytest.mark.parametrize("more", [0, 600])  # With 600, detection's sample has no photo.
def test_one_photo_makes_a_folder_of_photos_as_it_always_did(sounds, more):
    for number in range(more):
        (sounds / f"cat/{number}.mp3").touch()
    save_images(sounds, "dog/z.jpg")
    assert open_source(str(sounds), "", ConvertOptions(), ()).describe() == "images"


def test_a_rerun_stays_audio_when_a_photo_is_added(sounds, tmp_path):
    shardmill.convert(sounds, tmp_path / "out")
    save_images(sounds, "cat/cover.jpg")
    assert shardmill.convert(sounds, tmp_path / "out", dry_run=True).records == len(NAMES)


def test_a_sample_rate_chooses_the_audio_among_more_photos(sounds, tmp_path):
    save_images(sounds, *(f"cat/{number}.jpg" for number in range(4)))
    result = shardmill.convert(sounds, tmp_path / "out", sample_rate=8000, dry_run=True)
    assert (result.records, result.skipped) == (3, 4)
