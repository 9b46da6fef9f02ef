import json
import tempfile
import tracemalloc
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from image_inputs import encoded, photo, serialized

import shardmill
from shardmill.transforms import ComputeStatistics


def local(**options):
    return beam.Pipeline("FnApiRunner", PipelineOptions([], **options))


def save(results, path):
    """Gives a function that reads the one result, once the pipeline has run."""

    def append(result):
        with open(path, "a") as file:
            print(json.dumps(vars(result)), file=file)

    _ = results | path.name >> beam.Map(append)
    return lambda: shardmill.ValidateResult(**json.loads(path.read_text()))


def box(xmin):
    edges = {"xmin": xmin, "ymin": 0.1, "xmax": 0.5, "ymax": 0.5}
    return {f"image/object/bbox/{edge}": value for edge, value in edges.items()}


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    weights = np.random.default_rng(0).normal(5, 2, 40).tolist()
    rows = [
        {"image/encoded": encoded(photo(n)), "path": b"%d.jpg" % n, "weight": weight, **box(0.1)}
        for n, weight in enumerate(weights)
    ]
    rows[3]["image/encoded"] = rows[3]["image/encoded"][:300]
    rows[7] |= box(0.9)
    rows[11]["weight"] = float("nan")
    rows[39]["image/encoded"] = rows[0]["image/encoded"]
    path = tmp_path_factory.mktemp("records") / "records.tfrecord"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in [*map(serialized, rows), b"\xff no Example"]:
            writer.write(record)
    return path


def messages(result):
    return [(f["code"], f["count"], f["message"]) for f in result.findings]


def test_it_agrees_with_validate_and_with_tensorflow(shard, tmp_path):
    with local(temp_location=str(tmp_path / "temp")) as pipeline:
        records = pipeline | beam.io.ReadFromTFRecord(str(shard))
        result = save(records | ComputeStatistics(report=tmp_path / "report"), tmp_path / "one")
    result, expected = result(), shardmill.validate(shard, quiet=True, workers=1)
    assert vars(result) == json.loads((tmp_path / "report/report.json").read_text())
    assert json.dumps(vars(result)).replace("part-00000", shard.name) == json.dumps(vars(expected))
    assert {f["code"]: f["examples"][0].get("path") for f in result.findings} == {
        "not_an_example": None,
        "undecodable_image": "3.jpg",
        "invalid_box": "7.jpg",
        "non_finite": "11.jpg",
        "duplicate": "39.jpg",
    }
    assert "data:image/jpeg" in (tmp_path / "report/report.html").read_text()
    assert [file.suffix for file in (tmp_path / "temp").rglob("*") if file.is_file()] == [".json"]

    spec = {
        "weight": tf.io.FixedLenFeature([], tf.float32),
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
    }
    parsed = tf.io.parse_example(list(tf.data.TFRecordDataset(str(shard)).take(40)), spec)
    features, weights = result.splits["all"]["features"], parsed["weight"].numpy().astype(float)
    assert features["weight"]["mean"] == pytest.approx(np.nanmean(weights))
    assert features["weight"]["std"] == pytest.approx(np.nanstd(weights))
    files = np.delete(parsed["image/encoded"].numpy(), 3)
    pixels = np.stack([tf.io.decode_jpeg(f, dct_method="INTEGER_ACCURATE") for f in files]) / 255
    image = features["image/encoded"]["image"]
    assert image["mean"] == pytest.approx(pixels.mean((0, 1, 2)), abs=1e-3)
    assert image["std"] == pytest.approx(pixels.std((0, 1, 2)), abs=1e-3)


def test_several_workers_no_records_and_the_options(shard, tmp_path, monkeypatch):
    (temporary := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    records = list(tf.data.TFRecordDataset(str(shard)).as_numpy_iterator())
    (schema := tmp_path / "schema.pbtxt").write_text('feature { name: "weight" type: FLOAT }')
    expected = shardmill.validate(shard, report=tmp_path / "old", schema=schema, workers=1)
    heavy = [serialized({"weight": 500.0 + n}) for n in range(50)]
    cases = {
        "spread": (records, {"schema": schema}),
        "none": ([], {}),
        "changed": (heavy, {"baseline": tmp_path / "old", "fail_on": "drift"}),
    }
    results = {}
    with local(direct_num_workers=3, direct_running_mode="multi_threading") as pipeline:
        for name, (given, keywords) in cases.items():
            made = pipeline | f"make {name}" >> beam.Create(given).with_output_types(bytes)
            results[name] = save(
                made | f"of {name}" >> ComputeStatistics(**keywords), tmp_path / name
            )
    spread, none, changed = (read() for read in results.values())
    assert (spread.splits, messages(spread)) == (expected.splits, messages(expected))
    assert len({e["shard"] for f in spread.findings for e in f["examples"]}) > 1
    assert (none.ok, none.records, none.splits, none.findings) == (True, 0, {}, [])
    assert "schema_violation" in {f["code"] for f in spread.findings}
    assert (changed.ok, [f["code"] for f in changed.findings]) == (False, ["drift"])
    assert not list(Path(temporary).rglob("*.tfrecord"))


def test_the_records_are_not_held_in_memory(tmp_path):
    def records(count):
        return (serialized({"n": n, "blob": bytes(2**18)}) for n in range(count))

    pipeline = local()
    made = pipeline | beam.Create([600]) | beam.FlatMap(records)
    result = save(made | ComputeStatistics(), tmp_path / "result")
    tracemalloc.start()
    try:
        pipeline.run().wait_until_finish()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result().records == 600
    assert peak < 600 * 2**18 / 3


def test_wrong_calls_say_what_to_do(tmp_path):
    with pytest.raises(shardmill.UsageError, match="dupes"):
        ComputeStatistics(fail_on="dupes")
    with pytest.raises(shardmill.UsageError, match="absent"):
        _ = local() | beam.Create([b""]) | ComputeStatistics(schema=tmp_path / "absent.pbtxt")
    remote = beam.Pipeline("FlinkRunner", PipelineOptions([], environment_type="DOCKER"))
    with pytest.raises(shardmill.UsageError, match="--temp_location"):
        _ = remote | beam.Create([b""]) | ComputeStatistics()
    with pytest.raises(Exception, match="takes serialized Examples, not dict"), local() as pipeline:
        _ = pipeline | beam.Create([{"n": 1}]) | ComputeStatistics()
