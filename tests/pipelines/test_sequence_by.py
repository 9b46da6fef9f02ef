"""--sequence-by, read back by TensorFlow and compared with pandas."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from support import manifest, rejects, serialized_records, shard_bytes

import shardmill
from shardmill import limits
from shardmill.elements.grouping import parked

OPTIONS = {
    "sequence_by": "user",
    "order_by": "time",
    "label_column": "plan",
    "splits": "train=0.5,val=0.5",
}


def visits(count=600):
    random = np.random.default_rng(0)
    users = random.integers(0, 40, count)
    return pd.DataFrame(
        {
            "user": users,
            # With ties. As float32 they are all the same, and so context.
            "time": 1.7e9 + random.integers(0, 20, count) / 4,
            "row": np.arange(count),
            "page": random.choice(np.array(["home", "basket", None]), count),
            "plan": np.where(users % 2, "paid", "free"),
        }
    )


def sequences(folder, split="*", **lists):
    context = {"user": tf.io.FixedLenFeature([], tf.int64)}
    spec = {name: tf.io.RaggedFeature(kind) for name, kind in lists.items()}
    found, steps, _ = tf.io.parse_sequence_example(serialized_records(folder, split), context, spec)
    columns = {name: values.to_list() for name, values in steps.items()}
    return {
        user: {name: values[number] for name, values in columns.items()}
        for number, user in enumerate(found["user"].numpy().tolist())
    }


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grouped")
    visits().to_csv(folder / "visits.csv", index=False)
    shardmill.convert(folder / "visits.csv", folder / "out", workers=1, **OPTIONS)
    return folder


def test_steps_are_in_order_and_in_step(grouped):
    expected = {
        user: {
            "row": [[row] for row in rows["row"]],
            "page": [[] if pd.isna(page) else [page.encode()] for page in rows["page"]],
        }
        for user, rows in visits().sort_values("time", kind="stable").groupby("user")
    }
    assert sequences(grouped / "out", row=tf.int64, page=tf.string) == expected


def test_constant_columns_are_the_context(grouped):
    features = manifest(grouped / "out")["features"]
    assert {name for name, f in features.items() if f.get("has_steps")} == {"row", "page"}
    assert {name for name, f in features.items() if f.get("optional")} == {"page"}


def test_the_bytes_depend_on_neither_workers_nor_partitions(grouped, tmp_path, monkeypatch):
    monkeypatch.setattr(parked, "PIECE_BYTES", 8000)
    monkeypatch.setattr(parked, "count_partitions", lambda plan: 2)
    shardmill.convert(grouped / "visits.csv", tmp_path / "out", workers=2, **OPTIONS)
    assert shard_bytes(tmp_path / "out") == shard_bytes(grouped / "out")


def test_new_data_keeps_the_layout_and_the_splits(grouped, tmp_path):
    visits().drop_duplicates("user").to_csv(tmp_path / "one each.csv", index=False)
    shardmill.convert(tmp_path / "one each.csv", tmp_path / "out", like=grouped / "out")
    found = sequences(tmp_path / "out", "val", row=tf.int64)
    assert found.keys() == sequences(grouped / "out", "val").keys()
    assert {len(steps["row"]) for steps in found.values()} == {1}


def test_context_that_begins_to_vary_is_refused(grouped, tmp_path, cli):
    (tmp_path / "a.csv").write_text("user,time,plan\n7,1,free\n7,2,paid\n")
    run = cli("convert", tmp_path / "a.csv", tmp_path / "out", "--like", grouped / "out")
    assert run.code == 2
    assert "varies within user=7" in run.err


def test_every_row_is_accounted_for(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SEQUENCE_ROWS", 3)
    rows = [
        *("1,13/01/2024 10:00:00.5,train,0", "1,13/01/2024 10:00:00.25,train,1"),
        *("1,02/02/2024 08:00:00,train,2", "1,,train,3", ",13/01/2024,train,4"),
        *("2,13/01/2024,train,5", "2,14/01/2024,test,6"),
        *["3,13/01/2024,train,7"] * 4,
        *["4,13/01/2024,train,8"] * 2,
    ]
    (tmp_path / "a.csv").write_text("\n".join(["user,time,part,row", *rows]))
    (tmp_path / "fixes.csv").write_text("id,action\nuser=4,drop\n")
    result = shardmill.convert(
        tmp_path / "a.csv",
        tmp_path / "out",
        sequence_by="user",
        order_by="time",
        split_column="part",
        fixes=tmp_path / "fixes.csv",
    )
    assert (result.records, result.rejected, result.filtered) == (1, 8, 1)
    assert sequences(tmp_path / "out", row=tf.int64) == {1: {"row": [[1], [0], [2]]}}
    reasons = sorted(reject["reason"] for reject in rejects(tmp_path / "out"))
    assert reasons == ["divided_group", "no_key", "no_order", "too_large"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--order-by", "time"], "needs --sequence-by"),
        (["--sequence-by", "user", "--container", "webdataset"], "can't hold"),
        (["--sequence-by", "user", "--image-column", "page"], "--image-column"),
    ],
)
def test_what_cant_work_is_refused_before_any_work(grouped, tmp_path, cli, flags, message):
    run = cli("convert", grouped / "visits.csv", tmp_path / "out", *flags)
    assert (run.code, message in run.err, (tmp_path / "out").exists()) == (2, True, False)
