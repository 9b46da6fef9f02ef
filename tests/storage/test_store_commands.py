import json
import threading

import numpy as np
import pandas as pd
import pytest
from support import manifest, records, rejects, save_image, save_images, shard_bytes

import shardmill
from shardmill.imaging.files import prepare_files
from shardmill.imaging.settings import ImageSettings
from shardmill.output import publish
from shardmill.storage import remote
from shardmill.workers import helpers

NAMES = ["a b.jpg", "a[1].jpg", "a1.jpg", "5%20.jpg", "a+b.png", "a#b.jpg", "猫.jpg"]


@pytest.fixture
def photos(tmp_path):
    names = [f"{kind}/{name}" for kind in ("cat", "hot dog+") for name in NAMES]
    folder = save_images(tmp_path / "photos", *names)
    (folder / "cat/broken.jpg").write_bytes(b"not an image")
    return folder


@pytest.fixture
def convert(cli):
    def run(*words, code=0):
        finished = cli("convert", *words)
        assert finished.code == code, finished.err
        return finished

    return run


def test_every_command_works_on_a_store(bucket, photos, cli, convert, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_SIZE", 4)
    source, out, local = bucket.upload(photos, "in [1]"), bucket / "out #1", tmp_path / "local"
    config = bucket.put("config.yaml", b"resize: 16\nshards: 3\n")
    convert(photos, local, "--resize", 16, "--shards", 3)
    convert(f"{source}/", out, "--config", config)
    copy = bucket.download("out #1", tmp_path / "copy")
    assert shard_bytes(copy) == shard_bytes(local)
    assert (len(records(copy)), manifest(copy), rejects(copy)) == (
        14,
        manifest(local),
        rejects(local),
    )
    private = {key.split("/")[2] for key in bucket.listing("out #1/.")}
    assert private == {"last-run.json", "origins", "reuse"}

    checked = cli("validate", out, "--report", bucket / "report", "--json")
    assert checked.code == 0, checked.err
    assert json.loads(bucket.get("report/report.json")) == checked.json
    assert b"<html" in bucket.get("report/report.html")

    looked = cli(
        "inspect", f"{out}/*.tfrecord", "--sheet", bucket / "s.png", "--extract", bucket / "x"
    )
    assert looked.code == 0, looked.err
    assert bucket.get("s.png").startswith(b"\x89PNG")
    assert {bucket.get(key) for key in bucket.listing("x/")} & {
        r["image"][0] for r in records(copy)
    }

    loaded = [record["path"].numpy() for record in shardmill.load(out)]
    assert loaded == [record["path"][0] for record in records(copy)]
    shard = min(shard_bytes(copy))
    bucket.put(f"out #1/{shard}", bucket.get(f"out #1/{shard}")[:-1] + b"?")
    with pytest.raises(Exception, match=f"{shard}, record .*checksum"):
        list(shardmill.load(out, shuffle=True))


def make_tables(folder):
    save_images(folder, "images/0.jpg", "images/1.jpg")
    rows = pd.DataFrame({"file": ["0", "images/1.jpg", "none.jpg"], "size": [1.5, 2.5, 3.5]})
    rows.to_csv(folder / "a.csv.gz", index=False)
    rows.to_parquet(folder / "b.parquet")
    rows.to_excel(folder / "c.xlsx", index=False)
    rows.to_json(folder / "d.jsonl", orient="records", lines=True)
    rows.to_feather(folder / "e.arrow")
    return ["--image-column", "file"]


def make_arrays(folder):
    np.savez_compressed(folder / "a.npz", x=np.arange(600).reshape(50, 12), y=np.arange(50))
    return ["--compression", "gzip"]


def make_shards(folder):
    shardmill.convert([{"n": n} for n in range(20)], folder, shards=2, quiet=True)
    return ["--shards", 3]


@pytest.mark.parametrize(
    ("scheme", "make"), [("s3", make_tables), ("gs", make_arrays), ("gs", make_shards)]
)
def test_other_sources_give_the_local_bytes(scheme, make, new_bucket, convert, tmp_path):
    bucket, source = new_bucket(scheme), tmp_path / "source"
    source.mkdir()
    options = make(source)
    convert(source, tmp_path / "local", *options, "--max-rejects", "50%")
    convert(bucket.upload(source, "source"), bucket / "out", *options, "--max-rejects", "50%")
    copy = bucket.download("out", tmp_path / "copy")
    assert records(copy)
    assert shard_bytes(copy) == shard_bytes(tmp_path / "local")


def test_keys_with_doubled_slashes_keep_their_class(s3_bucket, convert, tmp_path):
    keys = ["train//cat/a.jpg", "train/cat//b.jpg", "train/cat/b.jpg", "train/dog/c"]
    for seed, key in enumerate(keys):
        s3_bucket.put(f"in/{key}", save_image(tmp_path / "one.jpg", seed).read_bytes())
    s3_bucket.put("in/train/dog/", b"")
    convert(s3_bucket / "in", tmp_path / "out")
    found = {r["path"][0].decode(): r["class_name"][0] for r in records(tmp_path / "out")}
    assert found == dict(zip(keys, [b"cat", b"cat", b"cat", b"dog"], strict=True))
    assert "train//" in convert(s3_bucket / "in/train", tmp_path / "other", code=2).err


def test_images_are_fetched_side_by_side(bucket, photos):
    source = bucket.upload(photos / "cat", "cat")
    bucket.proxy.delay = 0.2
    prepared = prepare_files(
        [f"{source}/{n}" for n in [*NAMES, "gone.jpg"]], ImageSettings(), False
    )
    assert [image.data for image, *_ in prepared[:4]] == [
        (photos / "cat" / name).read_bytes() for name in NAMES[:4]
    ]
    assert (prepared[-1][0], bucket.proxy.most_waiting > 1) == ("missing", True)


@pytest.mark.parametrize(("scheme", "what"), [("s3", 403), ("s3", "cut"), ("gs", 429)])
def test_a_lasting_fault_is_never_a_reject(scheme, what, new_bucket, photos, convert, monkeypatch):
    bucket = new_bucket(scheme)
    # In this process, where the waits between retries are short.
    monkeypatch.setattr(helpers, "call", lambda function, *arguments: function(*arguments))
    bucket.proxy.fail(what, "GET", "cat/a1.jpg")
    finished = convert(bucket.upload(photos, "in"), bucket / "out", code=3)
    assert bucket / "in/cat/a1.jpg" in finished.err
    assert [key for key in bucket.listing("out") if not key.endswith(".part")] == []


def test_a_run_that_was_overtaken_publishes_nothing(s3_bucket, tmp_path, monkeypatch):
    bucket, plan_side_files = s3_bucket, publish.plan_side_files
    shardmill.convert([{"n": 1}], tmp_path / "rival", quiet=True)
    bucket.put("out/.shardmill/staging/rival/part", b"in use")

    def overtaken(*arguments):
        bucket.upload(tmp_path / "rival", "out")
        return plan_side_files(*arguments)

    monkeypatch.setattr(publish, "plan_side_files", overtaken)
    with pytest.raises(shardmill.errors.SurroundingsError, match="manifest has changed"):
        shardmill.convert([{"n": 2}], bucket / "out", quiet=True)
    assert records(bucket.download("out", tmp_path / "copy")) == [{"n": [1]}]
    assert bucket.listing("out/.shardmill/staging") == ["out/.shardmill/staging/rival/part"]


def test_the_next_run_finishes_an_interrupted_publish(gs_bucket, convert, tmp_path):
    bucket = gs_bucket
    source = bucket.put("rows.csv", b"n\n1\n2\n3\n")
    bucket.proxy.fail(503, "POST", "out/train-00001")
    convert(source, bucket / "out", "--shards", 2, code=3)
    assert "out/manifest.json" not in bucket.listing()
    bucket.proxy.reset()
    convert(source, bucket / "out")
    copy = bucket.download("out", tmp_path / "copy")
    assert (len(shard_bytes(copy)), len(records(copy))) == (1, 3)


def test_a_missing_bucket_or_folder_is_named(bucket, photos, convert, cli):
    absent = f"{bucket.scheme}://absent/data"
    assert "no bucket named absent" in convert(photos, absent, code=2).err
    assert f"{absent}: there is no bucket named absent" in cli("validate", absent).err
    bucket.proxy.fail(403, part="secret")
    assert f"{bucket / 'secret'}: access was denied" in cli("validate", bucket / "secret").err
    assert "no such file or folder" in convert(bucket / "in", bucket / "out", code=2).err


def test_missing_credentials_say_what_to_set(bucket, cli, monkeypatch, tmp_path):
    if bucket.scheme == "s3":
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)
        for name in ("CONTAINER_CREDENTIALS_RELATIVE_URI", "CONTAINER_CREDENTIALS_FULL_URI"):
            monkeypatch.delenv(f"AWS_{name}", raising=False)
        monkeypatch.delenv("AWS_WEB_IDENTITY_TOKEN_FILE", raising=False)
    else:
        monkeypatch.setenv("API_ENDPOINT_OVERRIDE", f"http://127.0.0.1:{bucket.proxy.port}")
        monkeypatch.delenv("STORAGE_EMULATOR_HOST")
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    finished = cli("inspect", bucket / "out")
    assert (finished.code, "credentials were found" in finished.err) == (3, True)


def test_many_small_folders_are_listed_side_by_side(s3_bucket, convert, tmp_path, monkeypatch):
    names = [f"{number:02}/a.jpg" for number in range(33)]
    photos = save_images(tmp_path / "photos", *names, "07/more/b.jpg", "07/z.jpg")
    source = s3_bucket.upload(photos, "in")
    flags = ["--no-shuffle", "--workers", 1]
    convert(photos, tmp_path / "local", *flags)

    neighbours, list_folder = threading.Barrier(2, timeout=20), remote.list_folder

    def meet(url):
        if url.endswith(("/20", "/21")) and threading.current_thread().name.startswith("shardmill"):
            met.append(neighbours.wait())
        return list_folder(url)

    met = []
    monkeypatch.setattr(remote, "list_folder", meet)
    convert(source, tmp_path / "out", *flags)
    assert sorted(met) == [0, 0, 1, 1]  # To detect the format, and then in the job.
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "local")
