"""validate --model, with the real model that the Makefile fetches."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

import shardmill
from shardmill.errors import UsageError

MODEL = "resnet18.a1_in1k"


def draw(path, shape, random):
    image = Image.new("RGB", (96, 96), tuple(random.integers(180, 256, 3)))
    box = [*random.integers(5, 25, 2), *random.integers(70, 90, 2)]
    getattr(ImageDraw.Draw(image), shape)(box, fill=tuple(random.integers(0, 100, 3)))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for shape in ("ellipse", "rectangle"):
        for n in range(20):
            draw(folder / shape / f"{n}.png", shape, random)
    draw(folder / "ellipse/wrong.png", "rectangle", random)
    Image.fromarray(random.integers(0, 256, (96, 96, 3), "u1")).save(folder / "ellipse/noise.png")
    return folder


def test_a_name_and_a_folder_find_the_same_faults(photos, tmp_path):
    from huggingface_hub import hf_hub_download

    folder = tmp_path / "model"
    folder.mkdir()
    for file in ("config.json", "model.safetensors"):
        shutil.copy(hf_hub_download(f"timm/{MODEL}", file), folder)
    found = []
    for n, (model, encoding) in enumerate([(MODEL, "png"), (folder, "raw")], 1):
        shards, report = tmp_path / f"shards{n}", tmp_path / f"report{n}"
        shardmill.convert(photos, shards, image_encoding=encoding, seed=n, shards=n)
        shardmill.validate(shards, model=model, report=report, workers=n)
        with open(report / "fixes.csv", encoding="utf-8-sig") as file:
            rows = csv.DictReader(file)
            found.append([row for row in rows if row["code"] in ("suspect_label", "outlier")])

    assert [(row["id"], row["code"], row["value"]) for row in found[0]] == [
        ("ellipse/wrong.png", "suspect_label", "rectangle"),
        ("ellipse/noise.png", "outlier", ""),
    ]
    assert found[0] == found[1]

    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UsageError, match="Pickled weights are never read"):
        shardmill.validate(shards, model=folder)
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(UsageError, match="can't be loaded"):
        shardmill.validate(shards, model=folder)
