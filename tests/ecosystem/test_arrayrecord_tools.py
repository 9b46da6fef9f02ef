"""Grain and TFDS read our ArrayRecords in a process that can't import shardmill."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import save_images

import shardmill

NAMES = ["cat/1.png", "cat/2.png", "dog/3.png", "dog/4.png", "żółw/5.png"]

GRAIN = """
import glob, grain
from tensorflow.core.example.example_pb2 import Example
source = grain.sources.ArrayRecordDataSource(sorted(glob.glob("out/train-*.array_record")))
for record in grain.MapDataset.source(source).shuffle(seed=1).map(Example.FromString):
    path, image = (record.features.feature[name].bytes_list.value[0] for name in ("path", "image"))
    print(json.dumps([path.decode(), image.hex()]))
"""
TFDS = """
import tensorflow_datasets as tfds
builder = tfds.builder_from_directory("out")
for record in builder.as_data_source(split="train"):
    label = builder.info.features["label"].int2str(record["label"])
    print(json.dumps([record["path"].decode(), label, record["image"].tolist()]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrayrecord")
    photos = save_images(folder / "photos", *NAMES)
    options = {"container": "arrayrecord", "image_encoding": "original", "shards": 2}
    shardmill.convert(photos, folder / "out", workers=1, **options)
    return folder


def printed(script, folder):
    script = f"import json, sys; sys.modules['shardmill'] = None\n{script}"
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    return sorted(map(json.loads, lines.splitlines()))


def test_tfds_gives_none_for_an_absent_value(tmp_path):
    rows = [
        {"id": 0, "n": 1, "x": 0.5, "text": "a", "tags": [1, 2]},
        {"id": 1},
        {"id": 2, "tags": []},
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shardmill.convert(tmp_path / "rows.jsonl", tmp_path / "out", container="arrayrecord", workers=1)
    script = """
import tensorflow_datasets as tfds
for r in tfds.builder_from_directory("out").as_data_source(split="train"):
    tags = [] if r["tags"] is None else list(map(int, r["tags"]))
    print(json.dumps([r["id"], r["n"], r["x"], r["text"] and r["text"].decode(), tags]))
"""
    absent = [None, None, None, []]
    assert printed(script, tmp_path) == [[0, 1, 0.5, "a", [1, 2]], [1, *absent], [2, *absent]]


def test_grain(folder):
    files = [[name, (folder / "photos" / name).read_bytes().hex()] for name in NAMES]
    assert printed(GRAIN, folder) == files


def test_tfds_decodes_images_and_names_classes(folder):
    assert printed(TFDS, folder) == [
        [name, name.split("/")[0], np.asarray(Image.open(folder / "photos" / name)).tolist()]
        for name in NAMES
    ]
