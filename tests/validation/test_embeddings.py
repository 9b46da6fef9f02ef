import csv
import importlib.util
import json

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from image_inputs import serialized

import shardmill
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError
from shardmill.shards.model import Chunk, ShardFile
from shardmill.transforms import ComputeStatistics
from shardmill.validation.criteria import Criteria
from shardmill.validation.embeddings.notices import find_notices
from shardmill.validation.embeddings.vectors import Embedded, write_vectors
from shardmill.validation.flags import read_flags
from shardmill.validation.roles import Roles


def clusters(sizes, dimensions=32):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = 2 * random.normal(size=(len(sizes), dimensions))
    vectors = centres[labels] + random.normal(size=(len(labels), dimensions))
    return [
        {"path": b"%d" % n, "v": vector.tolist(), "label": int(label)}
        for n, (vector, label) in enumerate(zip(vectors, labels, strict=True))
    ]


@pytest.fixture
def flagged(tmp_path):
    """By code, and then by row."""

    def run(rows, chunks=1):
        roles = Roles(label="label", path="path")
        criteria = Criteria("data", None, (), roles, 0, str(tmp_path), report="r", embeddings="v")
        embedded, shard = Embedded(), ShardFile("a", "a", "train", 0, path_feature="path")
        for numbers in np.array_split(np.arange(len(rows)), chunks):
            records = pa.array([serialized(rows[n]) for n in numbers], pa.large_binary())
            embedded.merge(write_vectors(Chunk(shard, records, numbers, numbers), criteria))
        return {
            finding.code: {
                int(row["id"]): (row["value"] or row["detail"], row["score"], row["action"])
                for batch in read_flags(finding.flags)
                for row in batch.to_pylist()
            }
            for finding in find_notices(embedded, criteria)
        }

    return run


def said(found):
    return {code: {n: row[0] for n, row in rows.items()} for code, rows in found.items()}


@pytest.mark.parametrize(
    ("sizes", "dimensions"),
    [([100] * 3, 32), ([6] * 150, 32), ([900, 6, 5], 32), ([30, 30], 512), ([20, 20], 1600)],
    ids=["even", "many classes", "rare classes", "few records", "long vectors"],
)
def test_only_the_wrong_label_is_suspected(flagged, sizes, dimensions):
    rows = clusters(sizes, dimensions)
    rows[0]["label"] = 1
    assert said(flagged(rows)) == {"suspect_label": {0: "0"}}


def test_labels_that_the_vectors_say_nothing_of_are_not_suspected(flagged):
    assert flagged([row | {"label": n % 4} for n, row in enumerate(clusters([400]))]) == {}


def test_order_and_chunks_change_nothing(flagged):
    rows = clusters([800] * 3, 3)
    for row in rows[::20]:
        row["label"] = (row["label"] + 1) % 3
    found = flagged(rows)
    assert len({score for _, score, _ in found["suspect_label"].values()}) > 20
    assert flagged([rows[n] for n in np.random.default_rng(1).permutation(len(rows))], 7) == found


@pytest.mark.parametrize("labels", [{}, {"label": [0, 1]}, {"label": -1}, {"label": 0}])
def test_outliers_need_no_label(flagged, labels):
    rows = [{"path": row["path"], "v": row["v"]} | labels for row in clusters([150, 150])]
    rows[3]["v"] = rows[4]["v"] = [1.0, -1.0] * 16
    rows[5]["v"] = [value * 1e30 for value in rows[5]["v"]]
    rows[6]["v"] = [0.0] * 32
    assert {code: set(rows) for code, rows in flagged(rows).items()} == {"outlier": {3, 4, 5, 6}}


def test_labels_that_are_not_judged_are_told(flagged, capsys):
    rows = clusters([50, 50])
    rows[0]["label"], rows[1]["label"], rows[2]["label"] = [1, 2], 7, 7
    assert flagged(rows) == {}
    assert "1 record with several labels, or 2 records with too rare" in capsys.readouterr().err


def test_too_few_records_are_told(flagged, capsys):
    assert flagged(clusters([5, 5])) == {}
    assert "takes 20 records" in capsys.readouterr().err


def test_equal_vectors_give_nothing(flagged):
    assert flagged([row | {"v": [1.0, 2.0]} for row in clusters([30, 30])]) == {}


def test_unusable_vectors_are_named(flagged):
    rows = clusters([50, 50])
    del rows[0]["v"]
    rows[1]["v"].pop()
    rows[2]["v"][5] = float("nan")
    rows[3]["label"] = 1
    assert said(flagged(rows, 50)) == {
        "suspect_label": {3: "0"},
        "outlier": {
            0: "it has no embedding",
            1: "its embedding has 31 numbers, not 32",
            2: "its embedding holds NaN or infinity",
        },
    }


def test_a_feature_that_is_no_embedding_is_refused(flagged):
    with pytest.raises(UsageError, match="from 1 to 30 numbers"):
        flagged([{"v": [1.0] * n} for n in range(1, 31)])
    with pytest.raises(UsageError, match="no record has numbers"):
        flagged([{"v": b"text"}])


@pytest.mark.parametrize("other", [{"quick": True}, {"model": "resnet18"}])
def test_options_that_would_be_ignored_are_refused(other):
    with pytest.raises(UsageError, match="--embeddings"):
        ValidateOptions(embeddings="v", **other)


@pytest.mark.skipif(importlib.util.find_spec("timm"), reason="the extra is installed")
def test_a_model_needs_the_extra():
    with pytest.raises(UsageError, match=r"shardmill\[models\]"):
        ComputeStatistics(model="resnet18").expand(beam.Pipeline() | beam.Create([b""]))


def test_a_stored_array_gives_a_row_of_fixes(tmp_path):
    rows = clusters([40, 40])
    vectors = pa.FixedShapeTensorArray.from_numpy_ndarray(
        np.array([row["v"] for row in rows], np.float32).reshape(-1, 4, 8)
    )
    kinds = ["dog"] + ["cat"] * 39 + ["dog"] * 40
    pq.write_table(pa.table({"vector": vectors, "kind": kinds}), tmp_path / "pets.parquet")
    shards = tmp_path / "shards"
    shardmill.convert(tmp_path / "pets.parquet", shards, label_column="kind", quiet=True)

    result = shardmill.validate(shards, embeddings="vector", report=tmp_path / "report")

    assert result.ok
    with open(tmp_path / "report/fixes.csv", encoding="utf-8-sig") as file:
        (fix,) = csv.DictReader(file)
    assert (fix["code"], fix["action"], fix["value"]) == ("suspect_label", "keep", "cat")
    with pytest.raises(UsageError, match="Did you mean vector"):
        shardmill.validate(shards, embeddings="vectors")
    with pytest.raises(UsageError, match="takes images"):
        shardmill.validate(shards, model="resnet18")


def test_a_pipelines_records(tmp_path):
    rows = clusters([40, 40])
    rows[9]["label"] = 1
    with beam.Pipeline("FnApiRunner") as pipeline:
        records = pipeline | beam.Create([serialized(row) for row in rows])
        _ = records | ComputeStatistics(embeddings="v", report=tmp_path, fail_on="suspect_label")
    report = json.loads((tmp_path / "report.json").read_text())
    (finding,) = report["findings"]
    assert not report["ok"]
    assert [example["path"] for example in finding["examples"]] == ["9"]
