"""Lists of lists become feature lists, which TensorFlow's own parser reads."""

import json

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import shardmill
from shardmill.config.table_values import column_type
from shardmill.config.tables import TableSettings
from shardmill.errors import DataError, UsageError
from shardmill.records.dicts import Gatherer, parse_schema
from shardmill.records.schema import Feature
from shardmill.shards.containers import container
from shardmill.sources.tables import columns
from shardmill.sources.tables.rows import Column
from shardmill.steps.layouts import build_examples
from shardmill.transforms import BuildExamples, ReadShards, WriteShards

ROWS = [
    {"id": 1, "x": [[1, 2], [], None, [3.5]], "words": [["a", "b"], ["c"]]},
    {"id": 2, "x": [], "words": None},
    {"id": 3, "x": [None], "words": [[]]},
    {"id": 4, "x": [[4]], "words": [["é"]]},
]
X = [[[1, 2], [], [], [3.5]], [], [[]], [[4]]]


def steps(records, name, dtype=tf.float32):
    spec = {name: tf.io.RaggedFeature(dtype)}
    return tf.io.parse_sequence_example(records, sequence_features=spec)[1][name].to_list()


def stored(folder):
    files = sorted(map(str, folder.glob("*.tfrecord")))
    return sorted(tf.data.TFRecordDataset(files).as_numpy_iterator())


def typed(pieces, declared=None, **settings):
    """Each piece is surveyed on its own, as those of a large file are."""
    declared, settings = declared and column_type(declared), TableSettings(**settings)
    pieces = [p if isinstance(p, Column) else columns.column_from_values(p) for p in pieces]
    profile = columns.ColumnProfile()
    for piece in pieces:
        lines = np.arange(len(piece.values)) + 1
        profile.merge(columns.profile_column(piece, lines, "t", declared, settings))
    chosen = columns.choose_type("x", profile, declared, settings)
    found = [columns.convert_column("x", piece, chosen, settings) for piece in pieces]
    cells = [cell for values, _ in found for cell in values.to_pylist()]
    return cells, [row for _, problems in found for row in problems]


@pytest.mark.parametrize(
    ("pieces", "declared", "expected"),
    [
        ([[[[1]]], [[[2.5]]], [[None], []], [None]], None, [[[1]], [[2.5]], [None], [], None]),
        ([[[[1]]], [[["a"]]]], None, [[["1"]], [["a"]]]),
        ([Column(pa.array([[[9]], [[1], None, []]])[1:])], None, [[[1], None, []]]),
        ([[[np.array([1, 2]), np.array([3])]]], None, [[[1, 2], [3]]]),
        ([[[[1]]]], "text", [[["1"]]]),
        ([[[1, None, 2]], [3]], "list[list[int]]", [[[1], None, [2]], [[3]]]),
        ([["[[1, 2], []]", ""]], "list[list[float]]", [[[1, 2], []], None]),
    ],
)
def test_types_are_settled_over_all_pieces(pieces, declared, expected):
    assert typed(pieces, declared) == (expected, [])


def test_a_bad_step_rejects_its_own_row():
    assert typed([[[[1], [2]], [[3], ["x"]]]], "list[list[int]]")[1] == [1]
    assert typed([["[[1]]", "[[1"]], "list[list[int]]")[1] == [1]
    assert typed([[[[1], None], [[2, None]]]], list_gaps="reject")[1] == [1]
    assert typed([[[[2, None], None]]], list_gaps="fill")[0] == [[[2, -1], None]]


@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        ([[[[1]], [[[1]]]]], "t, line 2: .*three or more levels.*x:skip"),
        ([[[[1]]], [[1, 2]]], r"no inner list.*x:list\[list\[int\]\]"),
    ],
)
def test_other_depths_are_refused(pieces, message):
    with pytest.raises(UsageError, match=message):
        typed(pieces)


def built(records, schema=None, remembered=None):
    gatherer = Gatherer(parse_schema(schema or {}), remembered)
    for record in records:
        gatherer.add(gatherer.encode(record))
    return build_examples(gatherer.to_batch())


def test_dicts():
    batch = built(ROWS, {"x": "list[list[float]]", "words": "list[list[text]]"})
    assert steps(batch.examples.to_pylist(), "x") == X
    assert steps(built(ROWS[:1]).examples.to_pylist(), "x") == X[:1]
    assert not built([{"x": np.ones((2, 2))}]).schema.feature_lists
    with pytest.raises(DataError, match="list of steps in some records"):
        built([{"x": [[1]]}, {"x": [1]}])
    with pytest.raises(DataError, match="only empty steps"):
        built([{"x": [[]]}])


def test_single_steps_stay_steps_when_their_type_changes():
    batch = built([{"x": [1, None, 0.5]}], remembered={"x": Feature("int64", has_steps=True)})
    assert batch.schema.features["x"] == Feature("float", optional=True, has_steps=True)
    assert steps(batch.examples.to_pylist(), "x") == [[[1], [], [0.5]]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    shardmill.convert(folder / "t.jsonl", folder / "out", validate=True, fail_on="warning")
    return folder


def test_json_lines(folder):
    records = stored(folder / "out")
    by_id = sorted(
        records,
        key=lambda r: tf.train.Example.FromString(r).features.feature["id"].int64_list.value[0],
    )
    assert steps(by_id, "x") == X
    assert steps(by_id, "words", tf.string)[2:] == [[[]], [["é".encode()]]]
    assert not (folder / "out/features.json").exists()  # TFDS would pass over the lists.


def test_a_pipeline_loses_nothing(folder):
    with beam.Pipeline() as pipeline:
        records = pipeline | ReadShards(folder / "out") | beam.Map(dict) | BuildExamples()
        _ = records | beam.Map(bytes) | WriteShards(folder / "copy")
    assert stored(folder / "copy") == stored(folder / "out")
    one, other = (json.loads((folder / n / "manifest.json").read_text()) for n in ("out", "copy"))
    assert one["features"] == other["features"]


def test_map_into_parquet(folder):
    def mark_gaps(record):
        return record | {"gap": [[int(step is None)] for step in record["x"] or ()]}

    shardmill.convert(folder / "out", folder / "pq", map=mark_gaps, container="parquet")
    table = pq.read_table(folder / "pq/data").sort_by("id")
    assert table["x"].to_pylist() == X
    assert table["gap"].to_pylist() == [[[0], [1], [1], [0]], [], [[1]], [[0]]]
    found = sorted(shardmill.read(folder / "pq"), key=lambda record: record["id"])
    assert [[step.tolist() for step in record["x"]] for record in found] == X


def test_a_class_for_each_step_keeps_its_step(tmp_path):
    (tmp_path / "t.csv").write_text("user,y\na,up\na,\na,down\n")
    options = {"sequence_by": "user", "label_column": "y", "map": lambda record: record}
    shardmill.convert(tmp_path / "t.csv", tmp_path / "out", **options)
    assert steps(stored(tmp_path / "out"), "label", tf.int64) == [[[1], [], [0]]]


def test_a_list_for_each_box_is_refused(tmp_path):
    objects = {"bbox": [[1, 1, 5, 5]], "category": [0], "outline": [[1, 2]]}
    (tmp_path / "t.jsonl").write_text(json.dumps({"image": "a.png", "objects": objects}))
    with pytest.raises(UsageError, match="--column objects/outline:skip"):
        shardmill.convert(tmp_path / "t.jsonl", tmp_path / "out", image_column="image")


def test_anyones_parquet(tmp_path):
    pq.write_table(pa.table({"x": [row["x"] for row in ROWS]}), tmp_path / "t.parquet")
    found = shardmill.read(tmp_path / "t.parquet")
    assert [[step.tolist() for step in record["x"]] for record in found] == X


def test_webdataset_refuses_by_the_schema_alone():
    with pytest.raises(UsageError, match=r"WebDataset can't hold the feature lists.*words"):
        container("webdataset").check(built(ROWS[:1]).schema)
