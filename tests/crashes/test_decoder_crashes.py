import os
import threading
import time
from pathlib import Path

import psutil
import pytest
from crashes import faulty_decoders
from crashes.faulty_decoders import spoil, wait_until
from support import records, rejects, save_images

from shardmill.errors import SurroundingsError
from shardmill.imaging.settings import ImageSettings
from shardmill.steps.images import prepare_in_helper
from shardmill.workers import helpers, suspects


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    for name, value in faulty_decoders.environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    with helpers.started(0, ""):  # Its end closes the helpers that earlier tests left idle.
        pass
    with helpers.started(0, ""):
        yield tmp_path / "calls"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(helpers, "PATIENCE", 0.75)
    monkeypatch.setattr(suspects, "BASE_SECONDS", 0.75)


@pytest.fixture
def photos(tmp_path):
    return save_images(tmp_path / "photos", *(f"cat/{n}.jpg" for n in range(8)), "dog/0.jpg")


def prepare(*files):
    """The reason for each file that is rejected, and None for the others."""
    answers = prepare_in_helper(list(map(str, files)), ImageSettings(), False)
    return [answer[0] if isinstance(answer[0], str) else None for answer in answers]


def test_a_file_that_crashes_the_decoder_is_rejected(cli, photos, tmp_path):
    spoil(photos / "cat/3.jpg", "crash")
    done = cli("convert", photos, tmp_path / "out", "--max-rejects", "1")
    assert done.code == 0, done.err
    [reject] = rejects(tmp_path / "out")
    assert reject["reason"] == "decoder_crashed"
    assert "cat/3.jpg" in str(reject) and "Segmentation fault" in reject["message"]
    stored = {record["image"][0] for record in records(tmp_path / "out")}
    assert stored == {p.read_bytes() for p in photos.glob("*/*") if p.name != "3.jpg"}


@pytest.mark.parametrize("fault", ["spin", "sleep"])
def test_a_file_that_stalls_the_decoder_is_rejected(photos, impatient, calls, fault):
    spoil(photos / "cat/0.jpg", fault)
    assert prepare(photos / "cat/0.jpg") == ["decoder_stalled"]
    assert len(os.listdir(calls)) == 3  # The helper in use, and two new ones.
    assert not any(psutil.pid_exists(int(pid)) for pid in os.listdir(calls))


def test_the_limit_is_for_each_file_and_not_for_the_call(photos, impatient, calls, monkeypatch):
    monkeypatch.setenv("FAULT_FOR_ALL", "slow")
    assert prepare(*photos.glob("cat/*")) == [None] * 8
    assert len(os.listdir(calls)) == 1


@pytest.mark.parametrize("fault", ["killed_once", "crash_twice"])
def test_a_file_that_a_new_process_can_decode_is_kept(photos, fault):
    spoil(photos / "cat/0.jpg", fault)
    assert prepare(photos / "cat/0.jpg") == [None]


def test_a_suspended_helper_is_not_stalled(photos, impatient, calls):
    def resume():
        wait_until(lambda: os.listdir(calls))
        time.sleep(2 * helpers.PATIENCE)
        psutil.Process(int(os.listdir(calls)[0])).resume()

    spoil(photos / "cat/0.jpg", "suspend")
    threading.Thread(target=resume, daemon=True).start()
    assert prepare(photos / "cat/0.jpg") == [None]
    assert len(os.listdir(calls)) == 1


def test_a_read_that_hangs_is_never_a_reject(tmp_path, impatient, monkeypatch):
    monkeypatch.setattr(suspects, "SECONDS_TO_READ", 0.25)
    os.mkfifo(tmp_path / "hung.jpg")
    with pytest.raises(SurroundingsError, match=r"hung\.jpg: it could not be read"):
        prepare(tmp_path / "hung.jpg")


def test_helpers_that_others_terminate_are_never_a_reject(photos):
    spoil(photos / "cat/0.jpg", "terminate")
    with pytest.raises(SurroundingsError, match=r"0\.jpg: A helper process died \(Terminated"):
        prepare(photos / "cat/0.jpg")


def test_helpers_that_die_on_any_image_are_never_a_reject(photos, monkeypatch):
    monkeypatch.setenv("FAULT_FOR_ALL", "crash")
    with pytest.raises(SurroundingsError, match="even on a small, sound image"):
        prepare(*photos.glob("cat/*"))


def test_a_helper_that_was_killed_while_idle_is_replaced():
    first = psutil.Process(helpers.call(os.getpid))
    first.kill()
    wait_until(lambda: first.status() == "zombie")
    assert helpers.call(os.getpid) != first.pid


def test_a_helper_outlives_the_thread_that_started_it():
    pids = []
    thread = threading.Thread(target=lambda: pids.append(helpers.call(os.getpid)))
    thread.start()
    thread.join()
    assert pids == [helpers.call(os.getpid)]


def test_validate_names_the_record_that_crashes_the_decoder(cli, photos, tmp_path):
    import tensorflow as tf

    spoil(photos / "cat/3.jpg", "crash")
    with tf.io.TFRecordWriter(shard := str(tmp_path / "pets.tfrecord")) as writer:
        for path in sorted(photos.glob("cat/*")):
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(path.read_bytes())
            writer.write(example.SerializeToString())
    # In a process of its own, so that a decode in the launcher would meet the fault too.
    report = Path(tmp_path, "report")
    with faulty_decoders.running("validate", shard, "--report", report, "--workers", 1) as process:
        printed, errors = process.communicate(timeout=faulty_decoders.PATIENCE)
    assert process.returncode == 1, errors
    assert "record 3" in printed and "crashed the decoder twice" in printed
