"""Archives, read as the folders that they hold."""

import gzip
import io
import os
import random
import shutil
import stat
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import shardmill
from shardmill import limits, storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import DataError, SurroundingsError
from shardmill.imaging.files import read_files
from shardmill.sources.roots import open_tree
from shardmill.storage import mounts
from shardmill.storage.archives import inside
from shardmill.storage.tree import Folder

NOISE = random.Random(0).randbytes(3 * 2**20)


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    """Text stands for a link's target."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (stat.S_IFLNK if isinstance(data, str) else 0) << 16
            info.compress_type = method
            with archive.open(info, "w", force_zip64=True) as file:
                file.write(os.fsencode(data))
    return path


def tarred(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


@pytest.fixture(params=["zip", "tar"])
def pack(request, tmp_path):
    write = zipped if request.param == "zip" else tarred
    return lambda members: write(tmp_path / f"data.{request.param}", members)


def contents(path):
    tree = open_tree(str(path), "", ConvertOptions())
    return {
        file.key: storage.read(tree.locate(file.key)) if file.kind == "file" else file.kind
        for file in tree.walk(Folder(""))
    }


def test_one_top_folder_is_the_source(pack):
    path = pack({"./top/a/1": b"1", "./top/2": b"2", "__MACOSX/top/._2": b"x", "._top": b"x"})
    assert contents(path) == contents(path / "top") == {"2": b"2", "a/1": b"1"}
    assert contents(path / "top/a") == contents(path / "a") == {"1": b"1"}


def test_loose_members_lie_in_a_folder_with_the_archives_name(pack):
    path = pack({"a/1": b"1", "b/2": b""})
    assert contents(path) == {"a/1": b"1", "b/2": b""}
    assert mounts.resolve(path).endswith("/data")
    assert mounts.as_unpacked(str(path / "a")) == f"{path}/data/a"


def test_nothing_reaches_outside(pack, tmp_path):
    (tmp_path / "near").write_bytes(b"outside")
    links = {"up": "../near", "abs": str(tmp_path / "near"), "b": "a", "a/2": "../b/1", "a/o": ".."}
    path = pack({"a/1": b"old", "./a/1": b"1", **links, "../x": b"", "/y": b"", "b/z": b""})
    with mounts.mounting(str) as found:
        assert contents(path) == {
            **dict.fromkeys(["up", "abs"], "broken_link"),
            **dict.fromkeys(["a/1", "a/2", "b/1", "b/2"], b"1"),
            **dict.fromkeys(["a/o", "b/o"], "loop"),
        }
    outside, repeated = found.warnings
    assert all(name in outside for name in ("'../x'", "'/y'", "'b/z'"))
    assert "a/1" in repeated


def test_names_as_windows_and_macos_write_them(tmp_path):
    path = zipped(tmp_path / "a.zip", {"d\\cafX": b"1", "naYYve": b"2", "猫": b"3"})
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\x82").replace(b"YY", "ï".encode()))
    assert contents(path) == {"d/café": b"1", "naïve": b"2", "猫": b"3"}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_large_member_is_seekable_and_checked(tmp_path, method):
    pq.write_table(table := pa.table({"a": [NOISE]}), file := io.BytesIO())
    path = zipped(tmp_path / "a.zip", {"t.parquet": file.getvalue(), "n": NOISE}, method)
    with storage.open_file(mounts.resolve(path / "t.parquet")) as file:
        assert pq.read_table(file) == table
    for start, size in [(5, 10), (2**21, 999), (len(NOISE) - 3, 10)]:
        assert storage.read(mounts.resolve(path / "n"), start, size) == NOISE[start:][:size]
    data = bytearray(path.read_bytes())
    data[-5000] ^= 1
    path.write_bytes(data)
    with pytest.raises(DataError, match="bad CRC"):
        storage.read(mounts.resolve(path / "n"), 2**21, 10)
    [(reason, message)] = read_files([mounts.resolve(path / "n")])
    assert (reason, "bad CRC" in message) == ("unreadable", True)


def test_a_change_is_noticed_by_any_process(pack):
    member = mounts.resolve(pack({"a": b"1"}) / "a")
    path = pack({"a": b"2", "b": NOISE[:20_000]})
    for _ in range(2):
        with pytest.raises(SurroundingsError, match="changed during the run"):
            storage.read(member)
        inside.forget()
    assert storage.read(mounts.resolve(path / "a")) == b"2"


@pytest.mark.parametrize("size", [0, 100, 1024, 5000])
def test_a_cut_archive_is_refused(pack, size):
    path = pack({"a": b"1", "b": NOISE[:9000]})
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(DataError, match="cut short"):
        mounts.resolve(path)


def test_other_refusals(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_FREE_BYTES", 2**20)
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 3)
    locked = bytearray(zipped(tmp_path / "locked.zip", {"a": b"1"}).read_bytes())
    locked[locked.index(b"PK\1\2") + 8] |= 1
    (tmp_path / "locked.zip").write_bytes(locked)
    (tmp_path / "a.zip.001").write_bytes(b"PK")
    (tmp_path / "text.tgz").write_bytes(gzip.compress(b"words"))
    whole = tarred(tmp_path / "cut.tgz", {"a": NOISE[:9000]}, "w:gz").read_bytes()
    (tmp_path / "cut.tgz").write_bytes(whole[:-4])
    zipped(tmp_path / "lzma.zip", {"a": b"1"}, zipfile.ZIP_LZMA)
    zipped(tmp_path / "zeros.zip", {"a": bytes(2**21)})
    tarred(tmp_path / "zeros.tgz", {"a": bytes(2**21)}, "w:gz")
    tarred(tmp_path / "many.tar", dict.fromkeys("abcd", b""))
    causes = {"locked.zip": "encrypted", "a.zip.001": "split", "text.tgz": "isn't a tar"}
    causes |= {"cut.tgz": "cut short", "lzma.zip": "LZMA", "many.tar": "3 members"}
    causes |= {"zeros.zip": "200 times", "zeros.tgz": "200 times"}
    for name, cause in causes.items():
        refused = pytest.raises(DataError, match=f"{tmp_path / name}: .*{cause}")
        with refused, mounts.mounting(lambda: str(tmp_path / "scratch")):
            mounts.resolve(tmp_path / name)


def test_on_a_store(bucket, pack):
    path = pack({"top/a/1": b"1", "top/2": NOISE})
    url = bucket.put(path.name, path.read_bytes())
    assert contents(url) == {"2": NOISE, "a/1": b"1"}
    assert storage.read(mounts.resolve(f"{url}/2"), 2**21, 9) == NOISE[2**21 :][:9]


def test_the_shards_are_the_folders_and_reruns_reuse_them(tmp_path, monkeypatch):
    def convert(source, output):
        result = shardmill.convert(source, tmp_path / output, resize=8, workers=1)
        return result, {p.name: p.read_bytes() for p in (tmp_path / output).glob("*.tfrecord")}

    def add(name, color):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), color).save(path)

    def packed(format):
        return shutil.make_archive(str(tmp_path / "data"), format, tmp_path, "photos")

    add("cat/1.png", "red")
    add("dog/1.png", "blue")
    convert(packed("zip"), "out")
    add("dog/2.png", "green")
    result, shards = convert(tarball := packed("gztar"), "out")
    assert (result.reused, result.encoded) == (2, 1)
    assert shards == convert(tmp_path / "photos", "plain")[1] != {}
    monkeypatch.setattr(gzip.GzipFile, "read", None)
    assert convert(tarball, "out")[0].reused == 3
    assert not (tmp_path / "out/.shardmill/staging").exists()
    monkeypatch.undo()
    add("dog/2.png", "white")
    assert convert(packed("gztar"), "out")[0].encoded == 1
