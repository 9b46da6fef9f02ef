"""Our tars in webdataset and wids, and webdataset's own in shardmill."""

import json
import subprocess
import sys

import numpy as np
from PIL import Image

import shardmill

WITHOUT_SHARDMILL = """
import glob, json, sys
sys.modules["shardmill"] = None
import webdataset, wids

urls = sorted(glob.glob(f"{sys.argv[1]}/*.tar"))
stream = webdataset.WebDataset(urls, shardshuffle=False).decode("pil")
streamed = list(stream.to_tuple("jpg;png", "cls", "json"))
indexed = wids.ShardListDataset(f"{sys.argv[1]}/train.wids.json", cache_dir=sys.argv[2])
samples = [indexed[number] for number in range(len(indexed))]
picked = [(s.get(".jpg") or s[".png"], s[".cls"], s[".json"]) for s in samples]
print(json.dumps([[[f["path"], c, i.width] for i, c, f in each] for each in (streamed, picked)]))
"""


def test_ours_open_in_webdataset_and_wids(tmp_path):
    expected = [[f"{'ab'[n % 2]}/{n}.{'png' if n % 3 else 'jpg'}", n % 2, 8 + n] for n in range(7)]
    for path, _, width in expected:
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 8), "red").save(tmp_path / "in" / path)
    shardmill.convert(tmp_path / "in", tmp_path / "out", container="webdataset", shards=2)
    command = [sys.executable, "-c", WITHOUT_SHARDMILL, tmp_path / "out", tmp_path / "cache"]
    streamed, picked = json.loads(subprocess.check_output(command))
    assert streamed == picked
    assert sorted(streamed) == sorted(expected)


def test_shards_of_webdatasets_own_writer_are_read(tmp_path):
    import webdataset

    pixels = np.arange(72, dtype=np.uint8).reshape(4, 6, 3)
    with webdataset.ShardWriter(f"{tmp_path}/train-%06d.tar", maxcount=2) as writer:
        for n, score in enumerate([1, 2, 1.5]):
            members = {"png": pixels, "cls": n, "json": {"score": score}, "npy": np.full(2, n)}
            writer.write({"__key__": f"a/{n}", "pyd": {"pickled": n}, **members})
    records = list(shardmill.read(tmp_path))
    found = [(r["__key__"], r["label"], r["score"], r["array"][0]) for r in records]
    assert found == [(b"a/0", 0, 1.0, 0), (b"a/1", 1, 2.0, 1), (b"a/2", 2, 1.5, 2)]
    np.testing.assert_array_equal(records[2]["image"], pixels)
    assert records[2]["pyd"].startswith(b"\x80")
