"""Parquet shards in Hugging Face's datasets, pandas and DuckDB."""

import io

import numpy as np
import pytest
from PIL import Image

import shardmill

CLASSES = {"no": 1, "<b>|": 2, "007": 5}  # From 1, with a gap.
SPLITS = ("train", "no")  # YAML's word for false.


def pixels(number):
    return np.full((4, 6, 3), number, np.uint8)


def row(number):
    png = io.BytesIO()
    Image.fromarray(pixels(number)).save(png, "PNG")
    return {
        "id": number,
        "image": png.getvalue(),
        "label": list(CLASSES)[number % 3],
        "split": SPLITS[number % 2],
        "note": f"né {number}" if number else None,
        "tags": ["a", "b"][: number % 3],
        "grid": np.full((2, 2), number, np.int16),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("parquet")
    items = (f"item {{ id: {number} name: '{name}' }}\n" for name, number in CLASSES.items())
    (root / "labels.pbtxt").write_text("".join(items))
    shardmill.convert(
        [row(number) for number in range(12)],
        root / "out",
        container="parquet",
        shards=2,
        image_column="image",
        image_encoding="png",
        label_column="label",
        split_column="split",
        classes=root / "labels.pbtxt",
    )
    return root / "out"


def test_load_dataset_gives_splits_images_and_class_names(folder, tmp_path):
    import datasets

    splits = datasets.load_dataset(str(folder), cache_dir=str(tmp_path))
    assert {name: sorted(split["id"]) for name, split in splits.items()} == {
        name: list(range(first, 12, 2)) for first, name in enumerate(SPLITS)
    }
    for split in splits.values():
        for found in split:
            given = row(found["id"])
            np.testing.assert_array_equal(np.asarray(found["image"]), pixels(found["id"]))
            assert split.features["label"].int2str(found["label"]) == given["label"]
            assert (found["label"], found["grid"]) == (
                CLASSES[given["label"]],
                given["grid"].tolist(),
            )
            assert (found["note"], found["tags"]) == (given["note"], given["tags"])
        assert split.features["grid"] == datasets.List(datasets.List(datasets.Value("int16")))


def test_load_dataset_names_each_label_of_a_list(tmp_path):
    import datasets

    rows = [{"id": 0, "label": ["cat", "dog"]}, {"id": 1, "label": ["dog"]}]
    shardmill.convert(rows, tmp_path / "out", container="parquet", label_column="label")
    split = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))["train"]
    names = split.features["label"].feature.int2str
    assert [{"id": r["id"], "label": names(r["label"])} for r in split.sort("id")] == rows


def test_pandas_gets_ordinary_columns(folder):
    import pandas as pd

    frame = pd.read_parquet(folder / "data").set_index("id").sort_index()
    assert (frame["note"].dtype, frame["label"].dtype) == ("str", "int64")
    assert frame["note"].isna().tolist() == [True] + [False] * 11
    assert frame.loc[2, ["note", "class_name"]].tolist() == ["né 2", "007"]
    assert frame.loc[2, "tags"].tolist() == ["a", "b"]


def test_duckdb_queries_text_as_text(folder):
    import duckdb

    query = "SELECT id, class_name, tags, grid[2][1] FROM read_parquet(?) WHERE note LIKE 'né 1_'"
    found = duckdb.execute(f"{query} ORDER BY id", [f"{folder}/data/*.parquet"]).fetchall()
    assert found == [(10, "<b>|", ["a"], 10), (11, "007", ["a", "b"], 11)]
