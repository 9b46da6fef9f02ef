"""A file is really replaced, at a chosen moment of a run."""

import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import save_image, shard_bytes

from shardmill import storage
from shardmill.config.call import convert_call
from shardmill.errors import SurroundingsError
from shardmill.sources import changes
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.storage import remote
from shardmill.storage.tree import Folder

STAGES = ("listing", "survey", "read")


def parquet(n):
    pq.write_table(pa.table({"a": [n, n]}), data := io.BytesIO())
    return data.getvalue()


def npy(n):
    np.save(data := io.BytesIO(), np.full((4, 2), n, "uint8"))
    return data.getvalue()


def coco(n):
    images, categories = [{"id": 1, "file_name": "a.jpg"}], [{"id": 1, "name": "cat"}]
    boxes = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [n, 1, 5, 5]}]
    return json.dumps({"images": images, "categories": categories, "annotations": boxes}).encode()


def label(n):
    return b"0 0.5 0.5 0.%d 0.2\n" % n


def names(n):
    return b"train: images\nnames: [cat%d]\n" % n


YOLO = {"images/a.jpg": None, "data.yaml": names, "labels/a.txt": label}
# The last file of each changes, before any of the stages given.
SOURCES = {
    "csv": ({"t.csv": lambda n: b"a,b\n%d,2\n" % n}, STAGES[1:]),
    "jsonl": ({"t.jsonl": lambda n: b'{"a": %d}\n' % n}, STAGES[1:]),
    "parquet": ({"t.parquet": parquet}, STAGES[1:]),
    "paired arrays": ({"x_train.npy": npy, "y_train.npy": npy}, STAGES),
    "coco": ({"a.jpg": None, "instances_train.json": coco}, STAGES[:2]),
    "yolo labels": (YOLO, STAGES[1:]),
    "yolo classes": ({"labels/a.txt": label, "images/a.jpg": None, "data.yaml": names}, STAGES[:2]),
}


def by_rename(path, content):
    """With the same size and time, as `rsync` can leave them."""
    before, new = path.stat(), path.with_name(".new")
    new.write_bytes(content)
    os.utime(new, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(content) == before.st_size
    new.replace(path)


def in_place(path, content):
    path.write_bytes(content[: len(content) // 2])  # Its writer is halfway, so it doesn't parse.


def removal(path, content):
    path.unlink()


def drive(folder, reach=lambda stage: None):
    call = convert_call(folder, "/no/such/output", None, {})
    source = open_source(call.source, str(call.output), call.options, ())
    reach("listing")
    units = list(changes.cut(source, source.tree.walk(Folder(""))))
    reach("survey")
    survey = Survey()
    for unit in units:
        survey.merge(changes.survey(source, unit))
    plan = changes.plan(source, survey)
    reach("read")
    return sum(len(batch) for unit in units for batch in changes.read(source, unit, plan))


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content(1)) if content else save_image(folder / name)
    return folder / name, content(2)


@pytest.mark.parametrize("change", [by_rename, in_place, removal])
@pytest.mark.parametrize(
    ("kind", "stage"), [(kind, stage) for kind, (_, stages) in SOURCES.items() for stage in stages]
)
def test_a_changed_file_is_named(tmp_path, kind, stage, change):
    path, content = save(tmp_path, SOURCES[kind][0])
    assert drive(tmp_path)
    with pytest.raises(SurroundingsError, match=f"{path}: it .* during the run"):
        drive(tmp_path, lambda reached: reached == stage and change(path, content))


@pytest.mark.parametrize("kind", ["csv", "paired arrays", "yolo labels"])
def test_a_replaced_object_is_named(bucket, tmp_path, kind):
    path, content = save(tmp_path, SOURCES[kind][0])
    url, key = bucket.upload(tmp_path, "in"), f"in/{path.relative_to(tmp_path)}"
    assert drive(url)
    with pytest.raises(SurroundingsError, match=f"{key}: it changed"):
        drive(url, lambda reached: reached == "read" and bucket.put(key, content))


def test_neighbours_on_a_store_share_requests(s3_bucket, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_SIZE", 20)
    paths = [s3_bucket.put(f"in/{n:02}.txt", b"x" * n) for n in range(50)][15:]
    s3_bucket.proxy.reset()
    found = dict(storage.describe_all([*paths, s3_bucket / "in/gone"]))
    assert [found[path].size for path in paths] == list(range(15, 50))
    assert found[s3_bucket / "in/gone"].kind == "broken_link"
    assert len(s3_bucket.proxy.requests) <= 5


def test_the_run_publishes_nothing_and_the_next_one_works(cli, tmp_path, monkeypatch):
    table, out = tmp_path / "t.csv", tmp_path / "out"
    table.write_bytes(b"a,b\n1,2\n")
    to_plan = Survey.to_plan

    def replace_and_plan(*arguments):
        by_rename(table, b"a,b\n3,4\n")
        return to_plan(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Survey, "to_plan", replace_and_plan)
        failed = cli("convert", table, out)
    assert failed.code == 3
    assert f"{table}: it changed during the run" in failed.err
    assert not shard_bytes(out)
    assert cli("convert", table, out).code == 0
