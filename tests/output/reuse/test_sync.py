"""A rerun gives a fresh build's bytes, and decodes only what it must."""

import os
import shutil

import pytest
from support import manifest, records, rejects, save_image, shard_bytes, shard_paths
from syncing import Site, stamps

from shardmill import storage
from shardmill.output.reuse import join, recall
from shardmill.steps import versions


def test_nothing_changed_touches_nothing_and_reads_no_image(site, monkeypatch):
    (site.source / "cat/bad.jpg").write_bytes(b"not an image")
    first = site.sync()
    assert (first["encoded"], first["reused"], len(site.decoded)) == (12, 0, 13)
    before = stamps(site.out)
    (site.source / "notes.txt").write_text("no part of the data")
    with monkeypatch.context() as patch:
        patch.setattr("shardmill.sources.images.source.ImageFolder.read", None)
        assert site.sync() == first | {"encoded": 0, "reused": 12, "skipped": 1}
        assert "is up to date" in site.run().out
    assert (site.decoded, stamps(site.out)) == ([], before)
    site.run("--max-rejects", 0, code=1)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_only_new_and_changed_files_are_decoded(site, monkeypatch, compression):
    monkeypatch.setattr(join, "ROWS_PER_PARTITION", 4)
    monkeypatch.setattr(join, "STRETCH_BYTES", 2000)
    monkeypatch.setattr(recall, "_BATCH_BYTES", 1500)
    flags = "--shards", 2, "--compression", compression, "--splits", "train=0.7,val=0.3"
    bad, twin = site.source / "cat/bad.jpg", save_image(site.source / "cat/twin.bmp", 50)
    bad.write_bytes(b"not an image")
    site.sync(*flags)

    was = twin.stat()
    save_image(twin, 51)
    os.utime(twin, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert twin.stat().st_size == was.st_size
    new = [
        save_image(site.source / name, 60 + n)
        for n, name in enumerate(["dog/0.jpg", "dog/new.jpg"])
    ]
    (site.source / "cat/1.jpg").unlink()
    (site.source / "cat/2.jpg").touch()
    result = site.sync(*flags)
    assert sorted(site.decoded) == sorted(path.read_bytes() for path in [twin, *new])
    assert (result["encoded"], result["reused"], result["rejected"]) == (3, 10, 1)
    site.check_is_as_fresh(*flags)

    save_image(bad, 70)
    assert site.sync(*flags)["rejected"] == 0
    assert site.decoded == [bad.read_bytes()]


def test_a_moved_source_and_output_decode_nothing_and_keep_their_shards(site, tmp_path):
    site.sync()
    site.source = shutil.copytree(site.source, tmp_path / "moved")
    site.out = shutil.copytree(site.out, tmp_path / "copied")
    before = stamps(site.out, "*.tfrecord")
    assert site.sync()["reused"] == 12
    assert (site.decoded, stamps(site.out, "*.tfrecord")) == ([], before)


def test_options_redo_only_what_they_affect(site, tmp_path, monkeypatch):
    config = tmp_path / "config.yaml"
    config.write_text("features: {a: label, pixels: image, sum: sha256, z: path}")
    site.sync()
    for flags in [("--shards", 3, "--seed", 5, "--compression", "gzip"), ("--config", config), ()]:
        assert (site.sync(*flags)["reused"], site.decoded) == (12, [])
        site.check_is_as_fresh(*flags)
    assert (site.sync("--quality", 50)["reused"], len(site.decoded)) == (0, 12)
    site.check_is_as_fresh("--quality", 50)
    monkeypatch.setattr(versions, "ENCODER_VERSION", versions.ENCODER_VERSION + 1)
    assert (site.sync("--quality", 50)["reused"], len(site.decoded)) == (0, 12)


def test_a_new_class_and_stratified_splits_move_no_record(site):
    flags = "--splits", "train=0.5,val=0.5", "--stratify"
    site.sync(*flags)
    before = {split: records(site.out, split) for split in ("train", "val")}
    for number, name in enumerate(["ant/0.jpg", "ant/1.jpg", "cat/new.jpg"]):
        save_image(site.source / name, 80 + number)
    assert (site.sync(*flags)["reused"], len(site.decoded)) == (12, 3)
    assert manifest(site.out)["labels"] == ["cat", "dog", "ant"]
    for split, old in before.items():
        assert [record for record in records(site.out, split) if record in old] == old
    now = stamps(site.out)
    assert (site.sync(*flags)["reused"], stamps(site.out)) == (15, now)


def test_an_edited_class_list_is_noticed(site, tmp_path):
    classes = tmp_path / "classes.txt"
    for text in ("dog\ncat\n", "dog\ncat\nemu\n"):
        classes.write_text(text)
        site.sync("--classes", classes)
    assert (manifest(site.out)["labels"], site.decoded) == (["dog", "cat", "emu"], [])


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_damaged_shards_are_rebuilt(site, compression):
    flags = "--shards", 4, "--compression", compression
    site.sync(*flags)
    whole = shard_bytes(site.out)
    flipped, short, missing, sound = shard_paths(site.out)
    untouched = stamps(site.out, sound.name)
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    site.sync(*flags)
    assert (shard_bytes(site.out), 1 <= len(site.decoded) <= 3) == (whole, True)
    os.truncate(short, 10)
    missing.unlink()
    assert (site.sync(*flags)["encoded"], len(site.decoded)) == (6, 6)
    assert (shard_bytes(site.out), stamps(site.out, sound.name)) == (whole, untouched)


def test_damaged_catalogs_cost_only_decoding(site):
    site.sync("--shards", 4)
    cut, lost, swapped, sound = sorted((site.out / ".shardmill/reuse").glob("*.catalog"))
    os.truncate(cut, 30)
    lost.unlink()
    swapped.write_bytes(sound.read_bytes()[:-1] + b"?")
    (site.out / ".shardmill/reuse/state.json").write_text("[")
    assert (site.sync()["reused"], len(site.decoded)) == (3, 9)
    site.check_is_as_fresh()
    left = sorted(os.listdir(site.out / ".shardmill/reuse"))
    assert left == ["members.json", "state.json", "train-00000-of-00001.catalog"]


def test_overwrite_forgets_the_data_set_but_not_an_unfinished_run(site):
    site.sync()
    (site.source / "cat/bad.jpg").write_bytes(b"not an image")
    site.run("--overwrite", "--max-rejects", 0, "--workers", 1, code=1)
    assert len(site.decoded) == 13
    (part,) = site.out.glob(".shardmill/staging/*/*.part")
    part.with_name("torn.part").write_bytes(part.read_bytes()[:-20])
    part.with_name("empty.part").touch()
    assert (site.sync("--overwrite")["reused"], site.decoded) == (12, [])
    assert [line["source"] for line in rejects(site.out)] == ["cat/bad.jpg"]
    site.check_is_as_fresh()


def test_a_failure_that_may_pass_is_tried_again(site, monkeypatch):
    read = storage.read_if_small

    def denying(path, *place):
        if path.endswith("cat/0.jpg"):
            raise PermissionError(13, "Permission denied", path)
        return read(path, *place)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "read_if_small", denying)
        assert site.sync()["rejected"] == 1
    assert (site.sync()["rejected"], len(site.decoded)) == (0, 1)


def test_an_unlistable_or_emptied_source_changes_nothing(site, monkeypatch):
    site.sync()
    before, scandir = stamps(site.out), os.scandir

    def denying(path):
        if str(path).endswith("/dog"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", denying)
        assert "dog" in site.run("--max-drop", "100%", code=3).err
    for path in site.source.rglob("*.jpg"):
        path.unlink()
    assert "no records" in site.run("--max-drop", "100%", code=1).err
    assert stamps(site.out) == before


def test_a_store_is_synced(site, s3_bucket, cli, tmp_path):
    flags = "--compression", "gzip"
    remote = Site(cli, s3_bucket.upload(site.source, "in"), s3_bucket / "out", site.decoded)
    remote.sync(*flags)
    assert (remote.sync(*flags)["reused"], remote.decoded) == (12, [])
    for number, name in enumerate(["cat/0.jpg", "dog/new.jpg"]):
        s3_bucket.put(f"in/{name}", save_image(site.source / name, 90 + number).read_bytes())
    assert (remote.sync(*flags)["reused"], len(remote.decoded)) == (11, 2)
    site.out = s3_bucket.download("out", tmp_path / "copy")
    site.check_is_as_fresh(*flags)


def test_no_image_is_held_between_the_runners_stages(site, monkeypatch):
    from apache_beam.runners.portability.fn_api_runner import execution

    site.flags = "--resize", 256, "--image-encoding", "raw"
    site.sync()
    held = []
    for kind in (execution.ListBuffer, execution.GroupingBuffer):

        def watched(buffer, data, append=kind.append):
            held.append(len(data))
            append(buffer, data)

        monkeypatch.setattr(kind, "append", watched)
    assert site.sync("--shards", 2)["reused"] == 12
    assert 0 < sum(held) < 256 * 256 * 3


def test_an_altered_list_of_rejects_is_written_again(site):
    (site.source / "cat/bad.jpg").write_text("not an image")
    site.run()
    rejects = site.out / "rejects.jsonl"
    listed = rejects.read_text()
    rejects.write_text(listed.replace("bad.jpg", "odd.jpg"))
    assert site.sync()["encoded"] == 0
    assert rejects.read_text() == listed


def test_a_damaged_or_deleted_manifest_is_named(site):
    site.run()
    manifest, shards = site.out / "manifest.json", stamps(site.out, "*.tfrecord")
    for damage in (lambda: manifest.write_text('{"form'), manifest.unlink):
        damage()
        assert f"{manifest} is missing or damaged" in site.run(code=2).err
    assert stamps(site.out, "*.tfrecord") == shards


@pytest.mark.parametrize("content", ["[1]", "{}"])
def test_a_damaged_record_of_the_last_run_is_ignored(site, content):
    (site.out / ".shardmill").mkdir(parents=True)
    (site.out / ".shardmill/last-run.json").write_text(content)
    assert site.sync()["records"] == 12
