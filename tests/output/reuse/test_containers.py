"""Every container gets what TFRecord gets, and a rerun can change from one to the next."""

import shutil
import sys
import tarfile
from pathlib import Path

import apache_beam as beam
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from array_record.python.array_record_module import ArrayRecordReader
from support import manifest, parse, records, save_images

import shardmill
from shardmill.cli.summary import convert_summary
from shardmill.output.outcome import Outcome
from shardmill.shards.containers import container
from shardmill.transforms import WriteShards

OPTIONS = {"resize": 16, "splits": "train=0.7,val=0.3", "shards": 2, "quiet": True}
CONTAINERS = ["tfrecord", "arrayrecord", "webdataset", "parquet"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The same photos as `site` has, in each container, by one worker."""
    top = tmp_path_factory.mktemp("containers")
    names = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(6)]
    photos = save_images(top / "photos", *names)
    for name in CONTAINERS:
        shardmill.convert(photos, top / name, container=name, workers=1, **OPTIONS)
    return top


def images_in(path):
    """By the container's own library."""
    if path.suffix == ".parquet":
        return [image["bytes"] for image in pq.read_table(path)["image"].to_pylist()]
    if path.suffix == ".tar":
        with tarfile.open(path) as tar:
            return [tar.extractfile(member).read() for member in tar if member.name.endswith("jpg")]
    return [parse(record)["image"][0] for record in ArrayRecordReader(str(path)).read_all()]


def published(folder):
    """An empty folder counts too."""
    paths = (path for path in Path(folder).rglob("*") if ".shardmill" not in path.parts)
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", CONTAINERS[1:])
def test_the_same_records_order_splits_and_shard_sizes(made, name):
    found, usual = manifest(made / name), manifest(made / "tfrecord")
    assert (found["format_version"], found["container"]) == (2, name)
    assert usual["format_version"] == 1 and "container" not in usual
    assert (found["labels"], found["features"]) == (usual["labels"], usual["features"])
    assert list(found["splits"]) == ["train", "val"]
    for split, listed in found["splits"].items():
        shards = [images_in(made / name / shard["file"]) for shard in listed["shards"]]
        assert list(map(len, shards)) == [s["records"] for s in usual["splits"][split]["shards"]]
        expected = [record["image"][0] for record in records(made / "tfrecord", split)]
        assert [image for shard in shards for image in shard] == expected


@pytest.mark.parametrize(
    ("before", "after", "scheme"),
    [
        ("tfrecord", "arrayrecord", "s3"),
        ("arrayrecord", "webdataset", "gs"),
        ("webdataset", "parquet", "s3"),
        ("parquet", "tfrecord", None),
    ],
)
def test_a_change_of_container_passes_the_gate_and_decodes_nothing(
    site, made, before, after, scheme, new_bucket
):
    """It ends as a first run does, though on two workers, and some of them on a store."""
    folder, bucket = site.out, scheme and new_bucket(scheme)
    site.out = (
        bucket.upload(made / before, "out") if bucket else shutil.copytree(made / before, folder)
    )
    site.source = made / "photos"
    flags = "--splits", OPTIONS["splits"], "--shards", 2, "--workers", 2, "--validate"
    result = site.sync("--container", after, *flags)
    assert (result["reused"], result["encoded"], site.decoded) == (12, 0, [])
    assert published(bucket.download("out", folder) if bucket else folder) == published(
        made / after
    )


def test_a_rerun_without_the_container_warns(made, tmp_path):
    shutil.copytree(made / "parquet", tmp_path / "out")
    result = shardmill.convert(made / "photos", tmp_path / "out", workers=1, **OPTIONS)
    assert any("again with --container parquet" in warning for warning in result.warnings)


def test_a_users_card_and_files_in_data_stay(site, made):
    shutil.copytree(made / "parquet", site.out)
    card = (site.out / "README.md").read_bytes() + b"Photos by Ann."
    theirs = {"README.md": card, "data/notes.txt": b"mine"}
    for name, content in theirs.items():
        (site.out / name).write_bytes(content)
    assert site.cli("validate", site.out, "--quick").code == 0
    site.run("--splits", OPTIONS["splits"])
    assert theirs.items() <= published(site.out).items()
    assert not list(site.out.glob("data/*.parquet"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("data", "is a file or a link"), ("data/train-00000-of-00001.parquet", "doesn't list")],
)
def test_what_is_in_the_way_of_parquet_is_refused(site, made, name, cause):
    shutil.copytree(made / "tfrecord", site.out)
    (site.out / name).parent.mkdir(exist_ok=True)
    (site.out / name).write_text("mine")
    before = published(site.out)
    assert cause in site.run("--container", "parquet", code=2).err
    assert published(site.out) == before


def test_a_missing_extra_is_refused_before_any_work(site, monkeypatch):
    for module in [name for name in sys.modules if name.startswith("array_record")]:
        monkeypatch.setitem(sys.modules, module, None)
    for module in [name for name in sys.modules if ".containers.arrayrecord" in name]:
        monkeypatch.delitem(sys.modules, module)
    container.cache_clear()
    assert "pip install" in site.run("--container", "arrayrecord", code=2).err
    assert not site.out.exists() and not site.decoded


def test_an_output_named_like_a_shard_gets_advice(cli, made, tmp_path):
    done = cli("convert", made / "tfrecord", tmp_path / "out.parquet")
    assert done.code == 2 and "--container parquet" in done.err


def test_anyones_examples_pass_the_gate_into_a_container(tmp_path):
    import tensorflow as tf

    examples = [tf.train.Example() for _ in range(5)]
    for number, example in enumerate(examples):
        example.features.feature["n"].int64_list.value.append(number)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        serialized = pipeline | beam.Create([example.SerializeToString() for example in examples])
        _ = serialized | WriteShards(tmp_path, container="parquet", validate=True)
    assert sorted(pq.read_table(tmp_path / "data")["n"].to_pylist()) == list(range(5))


@pytest.mark.parametrize(
    ("name", "output", "line"),
    [
        ("arrayrecord", "out", 'grain.MapDataset.source(shardmill.read("out", "val"))'),
        ("webdataset", "out", 'webdataset.WebDataset("./out/val-{00000..00002}-of-00003.tar"'),
        ("parquet", "/out", 'datasets.load_dataset("/out", split="val")'),
        ("parquet", "s3://a/out", 'shardmill.read("s3://a/out", "val")'),
    ],
)
def test_the_summary_says_how_to_load_it(name, output, line):
    counts = {"val": 3}
    done = Outcome(counts, {"val": {}}, {}, {}, {}, {}, 0, [], True, True, counts, container=name)
    assert line in convert_summary(done, output, False).splitlines()[-1]
