from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from image_inputs import ROLES, chunks_of, criteria_of, duplicates_in, encoded, photo, places_of

from shardmill.shards.origins import ORIGINS
from shardmill.validation.duplicates import find_drops, spill, write_fingerprints
from shardmill.validation.duplicates.links import LINK, NearSets
from shardmill.validation.flags import read_flags
from shardmill.validation.roles import Roles

PHOTOS = [photo(seed, (192, 144)) for seed in range(4)]
LARGE = [encoded(image) for image in PHOTOS]
SMALL = [encoded(image.reduce(2), quality=90) for image in PHOTOS]


@pytest.fixture
def criteria(tmp_path):
    roles = replace(ROLES, path="path")
    return replace(criteria_of(roles, tmp_path, labels=("cat", "dog")), report="report")


def record(path, image, label=0, **others):
    return {"path": path.encode(), "image": image, "label": label, **others}


def rows_in(paths):
    return [row for batch in read_flags(paths) for row in batch.to_pylist()]


def proposals(findings):
    rows = [row for finding in findings.values() for row in rows_in(finding.flags)]
    return {(row["id"], row["action"], row["twin_id"]) for row in rows}


def test_the_largest_is_kept_and_then_the_plainest_id_in_any_order(criteria):
    rows = [record("a.jpg", SMALL[0]), record("b (1).jpg", LARGE[0]), record("c.jpg", LARGE[0])]
    rows += [record("b.jpg", LARGE[0]), record("other.jpg", LARGE[1])]
    for seed in range(4):
        np.random.default_rng(seed).shuffle(rows)
        found = duplicates_in(criteria, 2, train=rows)
        assert proposals(found) == {
            ("b.jpg", "keep", "c.jpg"),
            *((name, "drop", "b.jpg") for name in ("a.jpg", "b (1).jpg", "c.jpg")),
        }
    scores = {row["id"]: row["score"] for row in rows_in(found["near_duplicate"].flags)}
    assert 0 < scores["a.jpg"] < scores["c.jpg"] == 1


def test_the_size_of_the_source_counts_before_the_stored_one(criteria):
    rows = [record("a", LARGE[0]), record("b", SMALL[0]), record("c", SMALL[0])]
    (chunk,) = chunks_of({"train": rows}, criteria, 9)
    sources = [["a", "b", "c"], [None, 60_000, 60_000], [None, 60_000, 60_000], [None, 7, 8]]
    vars(chunk)["origins"] = pa.record_batch(sources, schema=ORIGINS)
    drops = rows_in(find_drops(write_fingerprints(chunk, criteria), criteria))
    assert sorted((row["id"], row["twin_id"]) for row in drops) == [("a", "c"), ("b", "c")]


@pytest.mark.parametrize(
    "names",
    [("test", "val", "train"), ("Testing", "dev", "extra"), ("eval", "latest", "trainval")],
)
def test_the_held_out_copy_is_kept_however_small(criteria, names):
    files = SMALL[0], LARGE[0], encoded(PHOTOS[0], "png")
    for some in (names, names[1:]):
        splits = {name: [record(name, file)] for name, file in zip(some, files, strict=False)}
        assert proposals(duplicates_in(criteria, **splits)) == {
            (some[0], "keep", some[1]),
            *((name, "drop", some[0]) for name in some[1:]),
        }


def test_copies_whose_labels_disagree_are_all_dropped(criteria):
    train = [record("a", LARGE[0]), record("b", LARGE[0]), record("c", SMALL[0], 1)]
    found = duplicates_in(criteria, train=train, test=[record("d", SMALL[0], -1)])
    assert proposals(found) == {(one, "drop", twin) for one, twin in ("ac", "bc", "ca", "da")}
    details = {row["id"]: row["detail"] for row in rows_in(found["label_conflict"].flags)}
    assert details["c"] == "it is 'dog' here, and 'cat' there"


def test_the_records_of_one_file_stay_together(criteria):
    def captions(path, *texts):
        return [record(path, LARGE[0], text=text) for text in texts]

    rows = captions("b", b"x", b"y") + captions("a", b"x", b"y", b"z", b"z")
    drops = rows_in(find_drops(places_of(criteria, train=rows), criteria))
    assert sorted(row["record"] for row in drops) == [0, 1, 5]

    mapped = [record("a", LARGE[0]), record("a", SMALL[0], 1)]
    assert list(duplicates_in(criteria, train=mapped)) == ["near_duplicate", "label_conflict"]
    criteria.manifest.options["map"] = "augment.py:shrink"
    assert duplicates_in(criteria, train=mapped) == {}


def test_links_from_different_bands_join_into_one_set(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "PIECE_BYTES", 50)
    pairs = [(n, n + 1, 0.5) for n in np.random.default_rng(0).permutation(40) if n != 19]
    spans = spill.write_spans(str(tmp_path), [np.array([pair], LINK) for pair in pairs])
    sets = NearSets.read(str(tmp_path), spans).set_of(np.arange(43, dtype=np.uint64))
    assert sets.tolist() == [0] * 20 + [20] * 21 + [41, 42]


@pytest.mark.parametrize("seed", range(4))
def test_no_copies_remain_after_the_drops_however_the_work_is_cut(criteria, seed, monkeypatch):
    random = np.random.default_rng(seed)

    def row():
        n, version, name, text = random.integers([4, 2, 3, 2]).tolist()
        label = int(random.integers(-1, 2)) if n == 0 else 0
        return record(f"{n}/{version}/{name * 50}", (LARGE, SMALL)[version][n], label, text=text)

    if seed % 2:
        criteria = replace(criteria, roles=Roles())
    sizes = {"train": 60, "val": 8, "test": 3}
    splits = {split: [row() for _ in range(size)] for split, size in sizes.items()}

    def outcome(size):
        found = duplicates_in(criteria, size, **splits)
        rows = [(code, row) for code, each in found.items() for row in rows_in(each.flags)]
        return found, Counter((c, r["shard"], r["record"], r["action"]) for c, r in rows)

    found, listed = outcome(1000)
    assert set(listed.values()) == {1}
    assert found == duplicates_in(replace(criteria, report=None), **splits)
    named = {key[:3] for key in listed}
    assert {(c, e.shard, e.record) for c, each in found.items() for e in each.examples} <= named
    dropped = sorted({key[1:3] for key in listed if key[3] == "drop"})
    left = {s: [r for n, r in enumerate(splits[s]) if (s, n) not in dropped] for s in splits}
    assert left["train"] or left["val"]
    assert duplicates_in(criteria, **left) == {}

    monkeypatch.setattr(spill, "PIECE_BYTES", 200)
    assert outcome(7) == (found, listed)
    drops = rows_in(find_drops(places_of(criteria, 7, **splits), criteria))
    assert sorted((row["shard"], row["record"]) for row in drops) == dropped
