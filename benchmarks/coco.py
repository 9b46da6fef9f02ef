"""The case for a large COCO file."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Contender, Settings, convert, race
from benchmarks.report import Result, memory

# About as many as in COCO's train2017, with outlines that bring the file to 500 MB.
IMAGES, BOXES_PER_IMAGE, CORNERS = 118_000, 7, 33
LINKS_PER_FILE = 500


def coco_memory(settings: Settings) -> Result:
    """Memory for a COCO file of 500 MB against one of 50 MB."""
    contenders = []
    for count in (settings.scaled(IMAGES // 10), settings.scaled(IMAGES)):
        source = coco_set(settings.cache, count)
        megabytes = (source / "annotations/instances_train.json").stat().st_size / 1e6
        name = f"{megabytes:.0f} MB of JSON"
        contenders.append(Contender(name, convert(source, "--workers", 2), count))
    return memory("for COCO with", race(settings, contenders))


CASES = [coco_memory]


def coco_set(cache: Path, count: int) -> Path:
    """As in the real files, the annotations are in no order, and the categories come last."""
    folder = cache / f"coco-{count}"
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".tmp")
    shutil.rmtree(unfinished, ignore_errors=True)
    (unfinished / "annotations").mkdir(parents=True)
    (unfinished / "train").mkdir()
    for number in range(count):
        path = unfinished / f"train/{number:012}.jpg"
        if number % LINKS_PER_FILE:
            os.link(path.with_stem(f"{number - number % LINKS_PER_FILE:012}"), path)
        else:
            Image.new("RGB", (64, 48), (number % 256, 90, 160)).save(path)
    random = np.random.default_rng(0)
    images = [
        {"id": n, "file_name": f"{n:012}.jpg", "width": 64, "height": 48} for n in range(count)
    ]
    categories = [{"id": n, "name": f"class{n}"} for n in range(1, 81)]
    with open(unfinished / "annotations/instances_train.json", "w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        for number, image in enumerate(random.permutation(count * BOXES_PER_IMAGE) % count):
            values = random.uniform(10, 24, 2 * CORNERS + 4).round(2).tolist()
            annotation = {
                "segmentation": [values[4:]],
                "area": values[2] * values[3],
                "iscrowd": 0,
                "image_id": int(image),
                "bbox": values[:4],
                "category_id": number % 80 + 1,
                "id": number,
            }
            file.write(", " * bool(number) + json.dumps(annotation))
        file.write(f'], "categories": {json.dumps(categories)}}}')
    unfinished.rename(folder)
    return folder
