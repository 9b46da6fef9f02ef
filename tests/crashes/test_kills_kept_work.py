import errno
import os
import shutil

import pytest
from support import records, save_image, save_images, shard_bytes

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.output import staging
from shardmill.output.destination import open_destination
from shardmill.storage import local
from shardmill.workers import helpers


@pytest.fixture
def photos(tmp_path):
    names = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(3)]
    return save_images(tmp_path / "photos", *names)


@pytest.fixture
def convert(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(helpers, "call", lambda function, *arguments, **_: function(*arguments))

    def run(*flags, code=0, out=tmp_path / "out"):
        finished = cli("convert", photos, out, "--workers", 1, *flags)
        assert finished.code == code, finished.err
        return finished

    return run


def test_a_refused_run_keeps_its_work_for_the_next(convert, photos, tmp_path):
    private = tmp_path / "out/.shardmill"
    (photos / "cat/bad.jpg").write_text("not an image")
    for _ in range(4):
        assert str(private / "rejects.jsonl") in convert("--max-rejects", 0, code=1).err
    assert "cat/bad.jpg" in (private / "rejects.jsonl").read_text()
    assert len(os.listdir(private / "staging")) == 2
    assert {path.suffix for path in private.glob("staging/*/*")} == {".part"}

    save_image(photos / "cat/bad.jpg", 99)
    result = convert("--max-rejects", 0, "--json").json
    assert (result["encoded"], result["reused"]) == (1, 6)
    assert not {"staging", "rejects.jsonl"} & set(os.listdir(private))
    convert(out=tmp_path / "fresh")
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "fresh")


def test_a_part_torn_by_a_power_cut_is_not_trusted(convert, photos, tmp_path):
    (photos / "cat/bad.jpg").write_text("not an image")
    convert("--max-rejects", 0, code=1)
    for part in tmp_path.glob("out/.shardmill/staging/*/*.part"):
        data = part.read_bytes()
        part.write_bytes(data[:500] + bytes(2000) + data[2500:])
        part.with_name("empty.part").touch()
    convert("--max-rejects", 1)
    convert("--max-rejects", 1, out=tmp_path / "fresh")
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "fresh")


def test_rows_are_not_kept_and_a_wrong_call_leaves_no_folder(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n1,2,3\n")
    assert cli("convert", tmp_path / "rows.csv", tmp_path / "out", "--max-rejects", 0).code == 1
    assert not (tmp_path / "out/.shardmill/staging").exists()
    assert cli("convert", tmp_path / "rows.csv", tmp_path / "new", "--label-column", "c").code == 2
    assert not (tmp_path / "new").exists()


def test_only_runs_that_began_earlier_lose_their_staging(s3_bucket):
    bucket, top = s3_bucket, "out/.shardmill/staging"

    def leave(size, suffix="part"):
        run = staging.new_run_id()
        bucket.put(f"{top}/{run}/a.{suffix}", bytes(size))
        bucket.client.create_multipart_upload(Bucket=bucket.name, Key=f"{top}/{run}/b.part")
        return run

    def runs():
        return [key.split("/")[3] for key in bucket.listing(top)]

    _, largest, _, newest, idle = leave(1), leave(9), leave(2), leave(3), leave(20, "shard")
    destination = open_destination(bucket / "out", ConvertOptions())
    assert runs() == [largest, newest, idle]
    parts = [bucket / f"{top}/{run}/a.part" for run in (newest, largest)]
    assert staging.earlier_parts(destination) == parts

    later = leave(1)
    bucket.client.create_multipart_upload(Bucket=bucket.name, Key="out/notes.zip")
    bucket.put("out/.shardmill/journal.json", f".shardmill/staging/{idle}/a.shard".encode())
    staging.tidy(destination, published=True)
    assert runs() == [idle, later]
    uploads = bucket.client.list_multipart_uploads(Bucket=bucket.name)["Uploads"]
    assert {upload["Key"] for upload in uploads} == {f"{top}/{later}/b.part", "out/notes.zip"}


def test_a_source_that_is_not_all_there_wipes_nothing(convert, photos, tmp_path, monkeypatch):
    convert()
    before = shard_bytes(tmp_path / "out")

    def failing(function, number):
        def call(path, *arguments):
            if str(path).startswith(str(photos / "dog")):
                raise OSError(number, os.strerror(number), path)
            return function(path, *arguments)

        return call

    # Permissions don't stop root, so the failures are injected.
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing(os.scandir, errno.EACCES))
        assert str(photos / "dog") in convert("--max-drop", "100%", code=3).err
    for path in photos.glob("dog/*"):
        path.touch()
    for number, code in ((errno.EIO, 3), (errno.EACCES, 1)):
        with monkeypatch.context() as patch:
            patch.setattr(local, "read_if_small", failing(local.read_if_small, number))
            patch.setattr(storage, "open_file", failing(storage.open_file, number))
            convert("--max-rejects", "100%", code=code)

    for path in photos.glob("dog/*"):
        path.unlink()
    assert "class dog" in convert(code=1).err
    shutil.rmtree(photos)
    convert(code=2)
    photos.mkdir()
    convert("--max-drop", "100%", code=1)
    assert shard_bytes(tmp_path / "out") == before
    assert len(records(tmp_path / "out")) == 6


def test_overwrite_recovers_from_a_file_lost_in_mid_swap(convert, photos, tmp_path, monkeypatch):
    out, rename = tmp_path / "out", storage.rename

    def fail_on_shards(source, target):
        if target.endswith(".tfrecord"):
            os.remove(source)
            raise OSError(errno.EIO, os.strerror(errno.EIO), target)
        rename(source, target)

    convert("--shards", 2)
    save_image(photos / "cat/new.jpg", 99)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "rename", fail_on_shards)
        convert("--shards", 3, code=3)
    assert "--overwrite" in convert(code=3).err
    assert not (out / "manifest.json").exists()

    assert convert("--overwrite", "--json").json["records"] == 7
    convert(out=tmp_path / "fresh")
    assert shard_bytes(out) == shard_bytes(tmp_path / "fresh")
    for folder in (".", ".shardmill", ".shardmill/reuse"):
        assert set(os.listdir(out / folder)) == set(os.listdir(tmp_path / "fresh" / folder))
