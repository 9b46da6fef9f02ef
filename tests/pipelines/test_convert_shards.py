import hashlib
import os
import shutil
from dataclasses import replace

import apache_beam as beam
import pytest
from apache_beam.io.tfrecordio import WriteToTFRecord
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from support import manifest, records, rejects, serialized_records, shard_bytes, shard_paths

from shardmill.output import merge, parts, sharding
from shardmill.sources.images.source import ImageFolder
from shardmill.transforms import sink


def paths(folder):
    return [record["path"][0].decode() for record in records(folder)]


def test_a_shard_has_the_bytes_that_beam_would_write_record_by_record(convert, out):
    convert()
    stock = out.parent / "stock"
    with beam.Pipeline(FnApiRunner()) as pipeline:
        examples = pipeline | beam.Create(serialized_records(out), reshuffle=False)
        _ = examples | WriteToTFRecord(str(stock), shard_name_template="")
    assert list(shard_bytes(out).values()) == [stock.read_bytes()]


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        (["--shards", 3, "--compression", "gzip"], [6, 7, 7]),
        (["--shards", "train=50"], [1] * 20),
    ],
)
def test_the_manifest_describes_even_shards(convert, out, flags, counts):
    import tensorflow as tf

    convert(*flags)
    listed = manifest(out)["splits"]["train"]["shards"]
    assert [shard["file"] for shard in listed] == [path.name for path in shard_paths(out)]
    assert [shard["records"] for shard in listed] == counts
    for shard in listed:
        path = out / shard["file"]
        found = tf.data.TFRecordDataset(str(path), "GZIP" if "gzip" in flags else "")
        assert len(list(found)) == shard["records"]
        assert shard["bytes"] == path.stat().st_size
        assert shard["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert sorted(os.listdir(out / ".shardmill")) == ["last-run.json", "origins", "reuse"]


def test_shard_size_sets_the_count(convert, out):
    convert("--shard-size", "5KB")
    sizes = [path.stat().st_size for path in shard_paths(out)]
    assert len(sizes) == -(-sum(sizes) // 5000) > 1


def test_order_follows_the_seed_or_the_source(convert, photos, out):
    orders = []
    for flags in (["--no-shuffle"], [], ["--seed", 1]):
        convert("--shards", 3, "--workers", 2, *flags)
        orders.append(paths(out))
    assert orders[0] == sorted(str(path.relative_to(photos)) for path in photos.glob("*/*"))
    assert sorted(orders[1]) == sorted(orders[2]) == orders[0]
    assert len(set(map(tuple, orders))) == 3


def test_the_bytes_depend_on_nothing_but_the_data_and_the_options(
    cli, convert, photos, out, tmp_path, monkeypatch
):
    (photos / "cat/empty.jpg").touch()
    flags = ["--shards", 3, "--splits", "train=0.7,val=0.3", "--stratify", "--resize", 16]
    convert(*flags, "--workers", 1)
    moved = shutil.move(photos, tmp_path / "moved")
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    monkeypatch.setattr(sharding, "SPAN_RECORDS", 3)
    monkeypatch.setattr(merge, "WINDOW_BYTES", 1500)
    for name, more in {"a[1]/out": [], "twice": ["--direct_runner_bundle_repeat=1"]}.items():
        finished = cli("convert", moved, tmp_path / name, *flags, "--workers", 2, *more)
        assert finished.code == 0, finished.err
        assert shard_bytes(tmp_path / name) == shard_bytes(out)
        assert manifest(tmp_path / name) == manifest(out)
        assert rejects(tmp_path / name) == rejects(out)


def test_rejects_are_listed_and_limited(convert, photos, out):
    for name in ("dog/b.jpg", "cat/a.jpg"):
        (photos / name).write_text("<html></html>")
    assert "--max-rejects 2" in convert("--max-rejects", 1, code=1).err
    assert os.listdir(out) == [".shardmill"]
    assert len(rejects(out / ".shardmill")) == 2

    result = convert("--max-rejects", 2, "--json").json
    assert (result["records"], result["rejected"], manifest(out)["rejected"]) == (20, 2, 2)
    assert [line["source"] for line in rejects(out)] == ["cat/a.jpg", "dog/b.jpg"]
    assert all(line["reason"] and line["message"] for line in rejects(out))
    assert not (out / ".shardmill/rejects.jsonl").exists()


@pytest.mark.parametrize("left", ["nothing", "only rejects"])
def test_no_records_is_a_data_failure_with_several_workers(convert, photos, out, left):
    for path in photos.glob("*/*"):
        path.unlink() if left == "nothing" else path.write_bytes(b"")
    convert("--workers", 3, "--format", "images", code=1)
    assert not list(out.glob("[!.]*"))


def test_a_record_lost_before_staging_stops_the_publishing(convert, out, monkeypatch):
    read = ImageFolder.read
    monkeypatch.setattr(
        ImageFolder, "read", lambda *arguments: (b.piece(0, 1) for b in read(*arguments))
    )
    assert "don't reconcile" in convert(code=1).err
    assert not list(out.glob("[!.]*"))


def test_a_record_lost_in_merging_stops_the_publishing(convert, out, monkeypatch):
    def lossy(plan, *arguments):
        slices = [(replace(span, take=span.take - 1), piece) for span, piece in plan.slices]
        return merge.write_shard(replace(plan, slices=slices), *arguments)

    monkeypatch.setattr(sink, "write_shard", lossy)
    assert "don't reconcile" in convert(code=3).err
    assert not list(out.glob("[!.]*"))
