"""Finding shards of every container, and taking them as a source."""

import io
import json
import shutil
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shard_files import write_shard
from support import manifest, records, save_image, save_images

import shardmill
from shardmill.config.call import convert_call
from shardmill.config.convert import CONTAINERS, ConvertOptions
from shardmill.errors import DataError, UsageError
from shardmill.shards.containers.parquet.row_groups import RowGroupReader
from shardmill.shards.locate import find_dataset
from shardmill.sources.opening import open_source


def write_tar(path, first=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    photo = save_image(path.parent / ".photo.jpg", first).read_bytes()
    with tarfile.open(path, "w") as tar:
        for n in range(first, first + 2):
            notes = json.dumps({"score": n + 0.1}).encode()
            for extension, data in {"jpg": photo, "cls": b"1", "json": notes}.items():
                member = tarfile.TarInfo(f"{n:09d}.{extension}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def lay_out(folder, names):
    for name in names.split():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".tar"):
            write_tar(path)
        elif name.endswith(".parquet"):
            pq.write_table(pa.table({"x": [0.1, 0.2]}), path)
        elif name.endswith(".jpg"):
            save_image(path)
        elif name.endswith(".tfrecord"):
            write_shard(path, [b""])
        elif name == "rows.json":
            path.write_text('[{"a": 1}]')
        else:
            path.write_text("{}" if name.endswith(".json") else "a,b\n1,2\n")
    return folder


def format_of(source, **options):
    call = convert_call(source, "/no/such/output", None, options)
    return open_source(call.source, str(call.output), call.options, ()).reading.format


@pytest.mark.parametrize(
    ("names", "shards", "missing"),
    [
        ("a.tfrecord b.tar c.parquet", "a.tfrecord", ""),
        ("00000.tar 00000.parquet 00000_stats.json 00001_stats.json", "00000.tar", "00001.tar"),
        ("s-0007.tar s-0009.tar", "s-0007.tar s-0009.tar", "s-0008.tar"),
        ("n01440764.tar n01443537.tar", "n01440764.tar n01443537.tar", ""),
        ("0000.tgz 0002.tgz", None, "0001.tgz"),
        ("2021.tar 2023.tar", "2021.tar 2023.tar", ""),
        (
            "x-00000-of-00002-0123456789abcdef.parquet x-00001-of-00002-fedcba9876543210.parquet",
            "x-00000-of-00002-0123456789abcdef.parquet x-00001-of-00002-fedcba9876543210.parquet",
            "",
        ),
        ("x-00001-of-00003.parquet x-00000-of-00003.parquet", None, "x-00002-of-00003.parquet"),
    ],
)
def test_which_files_are_shards_and_which_are_missing(tmp_path, names, shards, missing):
    dataset = find_dataset(lay_out(tmp_path, names))
    assert [shard.name for shard in dataset.shards] == sorted((shards or names).split())
    assert [fault.shard for fault in dataset.faults] == missing.split()


def test_hugging_faces_splits_keep_their_names(tmp_path):
    splits = ["train", "test_matched", "test_mismatched", "unsupervised"]
    lay_out(tmp_path, " ".join(f"data/{split}-00000-of-00001.parquet" for split in splits))
    assert {shard.split for shard in find_dataset(tmp_path).shards} == {*splits}
    assert [record["x"] for record in shardmill.read(tmp_path, "unsupervised")] == [0.1, 0.2]


@pytest.mark.parametrize(
    ("names", "source", "format"),
    [
        ("00000.tar 00000.parquet 00000_stats.json", "", "webdataset"),
        ("a.tar b.tar", "", "webdataset"),
        ("a.tar b.tar", "*.tar", "webdataset"),
        ("train-000017.tar", "train-000017.tar", "webdataset"),
        ("a.tfrecord 00000.tar", "", "tfrecord"),
        ("rows.csv backup.tar", "", "table"),
        ("a.jpg backup.tar", "", "images"),
        ("rows.csv 00000.tar", "", "table"),
        ("rows.csv old/a.array_record", "", "table"),
        ("rows.json backup.tar", "", "table"),
        ("rows.parquet rows.tar", "", "table"),
        ("a.jpg part-0001.tar part-0002.tar", "", "images"),
        ("a.tfrecord a.array_record", "", "tfrecord"),
        ("00000.tar sizes.json train.wids.json", "", "webdataset"),
        ("data/train-00000-of-00001.parquet", "", "table"),
    ],
)
def test_the_format_of_a_source(tmp_path, names, source, format):
    assert format_of(lay_out(tmp_path, names) / source) == format


def test_another_programs_manifest_leaves_parquet_a_table(tmp_path):
    lay_out(tmp_path, "day/rows.parquet")
    theirs = {"format_version": 7, "sha256": "", "labels": []}
    (tmp_path / "day/manifest.json").write_text(json.dumps(theirs))
    assert format_of(tmp_path, include="*.parquet") == "table"


def test_parquet_images_are_read_from_the_file_once():
    class Counted(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(data := super().read(size))
            return data

    images = [{"bytes": bytes([n]) * 10_000, "path": f"{n}.jpg"} for n in range(100)]
    table = pa.table({"image": images, "name": ["cat"] * 100})
    pq.write_table(table, file := Counted(), compression="none", use_dictionary=["name"])
    assert pa.Table.from_batches(RowGroupReader(file).batches(0, 1000, 2**21)) == table
    assert 10**6 < file.count < 1.2 * 10**6


def test_a_lone_tar_is_a_shard_only_when_told(tmp_path):
    tar = lay_out(tmp_path, "photos-2024.tar") / "photos-2024.tar"
    assert format_of(tar, format="webdataset") == "webdataset"
    with pytest.raises(UsageError, match=r"labels would be lost(?s:.*)--format webdataset"):
        open_source(str(tar), "", ConvertOptions(), ())
    with pytest.raises(UsageError, match=r"--resize can't be used .* use --map"):
        format_of(tar, format="webdataset", resize=8)


def test_a_gap_among_tars_stops_a_reader_of_that_split(tmp_path):
    lay_out(tmp_path, "train-0000.tar train-0002.tar val-0000.tar")
    assert [record["score"] for record in shardmill.read(tmp_path, "val")] == [0.1, 1.1]
    with pytest.raises(DataError, match=r"train-0001\.tar is missing"):
        shardmill.read(tmp_path, "train")


def test_a_glob_skips_another_containers_files_in_a_data_set(chain, tmp_path):
    folder = shutil.copytree(chain / "tfrecord", tmp_path / "set")
    write_tar(folder / "train-00000-of-00001.tar")
    assert len(shardmill.read(folder / "train-*")) == 2


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Photos, and then each container made from the one before."""
    top = tmp_path_factory.mktemp("chain")
    source = save_images(top / "photos", "train/cat/1.jpg", "train/dog/2.png", "val/cat/3.jpg")
    for container in ("parquet", "webdataset", "arrayrecord", "tfrecord"):
        shardmill.convert(source, source := top / container, container=container)
    return top


def test_values_and_classes_pass_through_every_container(chain):
    assert manifest(chain / "tfrecord")["features"] == manifest(chain / "parquet")["features"]
    assert manifest(chain / "tfrecord")["labels"] == ["cat", "dog"]
    rows = pq.read_table(chain / "parquet/data").to_pylist()
    assert sorted((row["image"]["bytes"], row["label"]) for row in rows) == sorted(
        (record["image"][0], record["label"][0]) for record in records(chain / "tfrecord")
    )


@pytest.mark.parametrize("part", ["", "data", "data/val-*", "data/val-00000-of-00001.parquet"])
def test_any_part_of_our_parquet_is_shards(chain, part):
    assert format_of(chain / "parquet" / part) == "parquet"
    shards = find_dataset(chain / "parquet" / part).shards
    assert {shard.schema.labels for shard in shards} == {("cat", "dog")}


def test_containers_lie_side_by_side(chain, tmp_path):
    for name in ("parquet", "webdataset"):
        shutil.copytree(chain / name, tmp_path / name)
    assert len(shardmill.read(tmp_path, "train")) == 4
    assert format_of(tmp_path) == "webdataset"
    with pytest.raises(UsageError, match="--container what to write"):
        format_of(tmp_path / "parquet", format="webdataset")


def test_a_lost_parquet_shard_is_named(chain, cli, tmp_path):
    copy = shutil.copytree(chain / "parquet", tmp_path / "copy")
    (copy / "data/val-00000-of-00001.parquet").unlink()
    done = cli("validate", copy, "--json")
    (missing,) = (found for found in done.json["findings"] if found["code"] == "missing_shard")
    assert missing["examples"][0]["shard"] == "data/val-00000-of-00001.parquet"


def test_a_damaged_row_group_is_not_counted_as_one_record(chain, tmp_path, cli):
    folder = shutil.copytree(chain / "parquet", tmp_path / "set")
    shard = next(folder.glob("data/train-*"))
    shard.write_bytes(b"PAR1" + bytes(40) + shard.read_bytes()[44:])
    assert "Records are lost in 1 damaged place." in cli("validate", folder).out


@pytest.mark.parametrize("container", CONTAINERS)
def test_random_access_refuses_a_count_that_is_not_the_manifests(tmp_path, container):
    out = tmp_path / "out"
    shardmill.convert([{"x": 1}, {"x": 2}], out, container=container)
    shutil.rmtree(out / "index", ignore_errors=True)  # The manifest vouches for a stored one.
    about = manifest(out)
    train = about["splits"]["train"]
    train["records"] = train["shards"][0]["records"] = 3
    (out / "manifest.json").write_text(json.dumps(about))
    with pytest.raises(DataError, match="it has 2 records, but the manifest says 3"):
        shardmill.read(out, "train")[0]
