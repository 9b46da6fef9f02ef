import io
import itertools
import sys
import zipfile

import numpy as np
import pytest

from shardmill import storage
from shardmill.errors import SurroundingsError, UsageError
from shardmill.output import journal
from shardmill.storage import remote, store

ODD = ["a b", "a[1]", "a1", "100%", "a%20b", "a+b", "a#b", "a?b=c", "猫 é", "a&<b>"]


def noise(size):
    return np.random.default_rng(0).bytes(size)


def test_odd_names_are_listed_in_pages_and_taken_literally(bucket, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_SIZE", 3)
    for name in ODD:
        bucket.put(f"top/{name}.x", name.encode())
        storage.write(bucket / f"top/{name}/inner", [name.encode()])
    folders, files = storage.list_folder(bucket / "top")
    assert folders == sorted(ODD)
    assert [(f.name, f.size) for f in files] == sorted((f"{n}.x", len(n.encode())) for n in ODD)
    for name in ODD:
        storage.rename(bucket / f"top/{name}.x", bucket / f"top/{name}/moved")
        assert storage.read(bucket / f"top/{name}/moved") == bucket.get(f"top/{name}/inner")
    storage.delete_folder(bucket / "top/a[1]")
    kept = [f"top/{n}/{leaf}" for n in ODD if n != "a[1]" for leaf in ("inner", "moved")]
    assert sorted(bucket.listing()) == sorted(kept)


def test_markers_are_not_files_and_doubled_slashes_lose_nothing(s3_bucket):
    for marker in ("top/", "top/cat", "top/cat/", "top/cat_$folder$", "top/empty/", "top//"):
        s3_bucket.put(marker, b"")
    for key in ("top/cat.jpg", "top/cat/a", "top//b", "top///deep/c"):
        s3_bucket.put(key, b"x")
    folders, files = storage.list_folder(s3_bucket / "top")
    assert (folders, [file.name for file in files]) == (
        ["//deep", "cat", "empty"],
        ["/b", "cat.jpg"],
    )


def test_what_exists(bucket):
    assert storage.is_folder(storage.resolve(bucket / ""))
    bucket.put("cat.jpg", b"x")
    bucket.put("cat/a", b"x")
    tests = storage.exists, storage.is_file, storage.is_folder
    found = {key: [test(bucket / key) for test in tests] for key in ("ca", "cat", "cat.jpg")}
    assert found == {"ca": [0, 0, 0], "cat": [1, 0, 1], "cat.jpg": [1, 1, 0]}
    assert [storage.create(bucket / "new", data) for data in (b"1", b"2")] == [True, False]
    with pytest.raises(FileNotFoundError):
        storage.read(bucket / "dog")


def test_ranges_and_streams_read_as_a_file_does(bucket):
    data = noise(700_000)
    url, empty = bucket.put("data", data), bucket.put("empty", b"")
    for start, size in [(0, 1), (5, 0), (699_990, 100), (700_000, 5), (800_000, 5)]:
        assert storage.read(url, start, size) == data[start : start + size]
    assert (storage.read(url, 9), storage.read(empty, 0, 4), storage.read(empty)) == (
        data[9:],
        b"",
        b"",
    )
    with storage.open_file(url) as file:
        assert file.readline() + file.read(400_000) + file.read() == data
        assert (file.seek(-10, io.SEEK_END), file.read(99)) == (699_990, data[-10:])


def test_a_stamp_changes_with_the_content(bucket, tmp_path):
    for folder in (bucket / "top", str(tmp_path)):
        stamps = []
        for data in (b"one", b"two"):
            storage.write(f"{folder}/file", [data])
            (entry,) = storage.list_folder(folder)[1]
            assert entry == storage.describe(folder, "file")
            stamps.append(entry.stamp)
        assert stamps[0] != stamps[1]


def test_a_stream_never_mixes_two_versions(s3_bucket):
    url = s3_bucket.put("data", noise(700_000))
    with pytest.raises(OSError, match="replaced"), storage.open_file(url) as file:
        file.read(10)
        s3_bucket.put("data", bytes(700_000))
        file.read()


@pytest.mark.parametrize("extra", [0, 1000])
def test_a_large_upload_arrives_whole_despite_faults(bucket, extra, monkeypatch):
    monkeypatch.setattr("shardmill.storage.s3.COPY_BYTES", store.BLOCK_BYTES)
    data = noise(store.BLOCK_BYTES + extra)
    faults = [bucket.proxy.fail(what, "PUT", times=1) for what in (503, "drop")]
    storage.write(bucket / "big", [data[:99], memoryview(data)[99:]])
    assert not any(fault.times for fault in faults)
    bucket.proxy.reset()
    storage.rename(bucket / "big", bucket / "moved")
    assert (bucket.listing(), bucket.get("moved") == data) == (["moved"], True)
    assert bucket.scheme == "gs" or any("partNumber=2" in path for _, path in bucket.proxy.requests)


def test_each_gcs_block_gets_all_its_retries_however_slowly_it_fails(gs_bucket):
    data, retries = noise(store.BLOCK_BYTES + 1000), len(store.WAITS)
    gs_bucket.proxy.delay = 2 * sum(store.WAITS)
    faults = [gs_bucket.proxy.fail(503, "PUT", times=retries, after=after) for after in (0, 1)]
    storage.write(gs_bucket / "big", [data])
    assert not any(fault.times for fault in faults)
    assert gs_bucket.get("big") == data


def test_an_upload_that_fails_leaves_the_old_object(bucket):
    def chunks():
        yield bytes(store.BLOCK_BYTES + 1)
        raise KeyError

    url = bucket.put("big", b"old")
    with pytest.raises(KeyError):
        storage.write(url, chunks())
    bucket.proxy.fail(503, "PUT", after=1)
    with pytest.raises(OSError, match=url):
        storage.write(url, [bytes(store.BLOCK_BYTES + 1)])
    assert bucket.get("big") == b"old"
    if bucket.scheme == "s3":
        assert "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.name)


@pytest.mark.parametrize("what", [429, 503, "drop", "cut"])
def test_a_fault_is_retried_and_then_names_the_url(bucket, what):
    url = bucket.put("top/data", noise(5000))
    for request, expected in [
        (lambda: storage.read(url), noise(5000)),
        (lambda: storage.read(url, 10, 900), noise(5000)[10:910]),
        (lambda: storage.list_folder(bucket / "")[0], ["top"]),
    ]:
        fault = bucket.proxy.fail(what, times=2)
        assert (request(), fault.times) == (expected, 0)
    bucket.proxy.fail(what)
    with pytest.raises(OSError, match="retries") as raised:
        storage.read(url)
    assert (type(raised.value), raised.value.filename) == (OSError, url)


def test_a_lost_token_file_does_not_pass_for_a_missing_object(s3_bucket, monkeypatch, tmp_path):
    url = s3_bucket.put("data", b"x")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_PROFILE", "own")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    role = "arn:aws:iam::123456789012:role/reader"
    (tmp_path / "config").write_text(
        f"[profile own]\nrole_arn = {role}\nweb_identity_token_file = {tmp_path}/gone\n"
    )
    with pytest.raises(OSError, match="gone") as raised:
        storage.read(url)
    assert (type(raised.value), raised.value.filename) == (OSError, url)


def test_a_failed_read_does_not_pass_for_a_damaged_archive(bucket):
    url = bucket.put("a.zip", noise(5000))
    with pytest.raises(OSError, match="retries"), storage.open_file(url) as file:
        bucket.proxy.fail(503)
        zipfile.ZipFile(file)


def test_a_swap_cut_by_a_failed_request_can_be_finished(s3_bucket, monkeypatch):
    bucket = s3_bucket
    old = dict.fromkeys(["manifest.json", "same-name", "old-only"], b"old")
    new = dict.fromkeys(["manifest.json", "same-name", "new-only"], b"new")

    def visible(top):
        keys = [key for key in bucket.listing(f"{top}/") if ".shardmill" not in key]
        return {key.removeprefix(f"{top}/"): bucket.get(key) for key in keys}

    for cut in itertools.count(step=3):
        staged = {n: bucket.put(f"{cut}/.shardmill/staging/{n}", b"new") for n in new}
        for name in old:
            bucket.put(f"{cut}/{name}", b"old")
        fault = bucket.proxy.fail(403, after=cut)
        try:
            journal.swap(bucket / str(cut), ["same-name", "old-only"], staged)
        except OSError:
            assert "manifest.json" not in (found := visible(cut)) or found in (old, new)
        bucket.proxy.reset()
        has_begun = bucket.listing(f"{cut}/.shardmill/journal") or visible(cut) != old
        journal.finish(bucket / str(cut))
        assert visible(cut) == (new if has_begun else old)
        if fault.after >= 0:
            break
    assert cut > 10


def test_two_runs_can_finish_one_journal_but_not_write_one_each(bucket, monkeypatch):
    names, folder, delete = ["manifest.json", "shard"], bucket / "out", storage.delete
    staged = {name: bucket.put(f"out/.shardmill/staging/{name}", b"new") for name in names}

    def overtaken(path):
        monkeypatch.setattr(storage, "delete", delete)
        with pytest.raises(SurroundingsError, match="another run"):
            journal.swap(folder, [], staged)
        journal.finish(folder)
        delete(path)

    monkeypatch.setattr(storage, "delete", overtaken)
    journal.swap(folder, ["shard"], staged)
    assert {key: bucket.get(key) for key in bucket.listing()} == {f"out/{n}": b"new" for n in names}


@pytest.mark.parametrize(
    ("url", "hidden", "said"),
    [
        ("s3://bucket/a", "boto3", r"shardmill\[aws\]"),
        ("gs://bucket/a", "google.cloud.storage", r"shardmill\[gcp\]"),
        ("az://bucket/a", "unused", "s3:// or gs://"),
        ("s3:/bucket/a", "unused", "pathlib"),
        ("s3:///a", "unused", "bucket's name"),
    ],
)
def test_a_url_that_cannot_work_is_a_wrong_call(url, hidden, said, monkeypatch):
    monkeypatch.setitem(sys.modules, hidden, None)
    with pytest.raises(UsageError, match=said):
        storage.resolve(url)
