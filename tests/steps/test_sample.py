"""--sample and --max-per-class, and the warning for a split that lacks a class."""

from collections import Counter, defaultdict
from functools import partial

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from support import manifest, records, save_images

import shardmill
from shardmill.config.convert import ConvertOptions
from shardmill.config.option import parse_options
from shardmill.errors import UsageError
from shardmill.output.missing_classes import missing_classes
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch, origins
from shardmill.records.schema import IMAGE_FILE, INT, Schema
from shardmill.steps.ranks import Borders, count_buckets
from shardmill.steps.sample import Refill, Sampler
from shardmill.transforms import ReadSource

HALVES = {"train": 0.5, "val": 0.5}


def options(**given):
    return ConvertOptions(**parse_options(ConvertOptions, given))


def table(values, split="train", classes=None, size=400):
    places = np.arange(len(values))
    origin = origins(
        len(values),
        source=b"t.csv",
        line=places,
        position=places * (2**62 // len(values)),
        split=split,
        class_name=classes,
    )
    whole = Batch(origin, {"x": pa.array(values, pa.int64())}, Schema({"x": INT}))
    return [whole.piece(start, size) for start in range(0, len(values), size)]


def sample(batches, **given):
    sampler, by_key, found = Sampler.of(options(**given)), defaultdict(list), {}
    for batch in batches:
        for key, hashes in sampler.hashes_by_key(batch):
            by_key[key].append(hashes)
    for key, pieces in by_key.items():
        counts = sum(map(count_buckets, pieces), Counter())
        borders = Borders.of(counts, partial(sampler.last_rank, key))
        found[key] = borders.ranked(map(borders.keep, pieces))
    return [sampler.keep(batch, sampler.limits(found)) for batch in batches]


def column(batches, name):
    return [
        v for b in batches for v in (b.fields[name] if name == "x" else b.origin[name]).tolist()
    ]


@pytest.mark.parametrize("values", [range(2000), [7] * 2000, list(range(400)) * 5])
def test_samples_are_exact_and_lie_within_each_other(values):
    batches, smaller = table(list(values), ["train"] * 1970 + ["val"] * 30), set()
    for size, train, val in [("1%", 20, 1), (25, 25, 25), (501, 501, 30), ("100%", 1970, 30)]:
        kept = sample(batches, sample=size)
        assert Counter(column(kept, "split")) == {"train": train, "val": val}
        assert smaller < (smaller := set(column(kept, "line")))


def test_equal_rows_are_sampled_one_by_one():
    counts = Counter(column(sample(table([0, 1, 2] * 1000), sample="10%"), "x"))
    assert all(75 < counts[value] < 125 for value in range(3))


def test_rows_put_in_front_change_little_and_a_seed_changes_much():
    def kept(values, **given):
        return set(column(sample(table(list(values)), sample=200, **given), "x"))

    before, grown = kept(range(2000)), kept(range(-200, 2000))
    assert {value for value in grown if value >= 0} < before
    assert len(before & kept(range(2000), seed=1)) < 50


def test_the_cap_is_on_train_alone_and_follows_the_sample():
    batches = table(range(2000), ["train", "val"] * 1000, ["rare"] * 40 + ["common"] * 1960)
    capped = sample(batches, max_per_class=50)
    counts = Counter(zip(column(capped, "split"), column(capped, "class_name"), strict=True))
    assert sorted(counts.values()) == [20, 20, 50, 980]
    both = sample(batches, max_per_class=50, sample="50%")
    half = sample(batches, sample="50%")
    assert set(column(both, "x")) == set(column(capped, "x")) & set(column(half, "x"))


@pytest.mark.parametrize(
    ("split", "classes", "message"), [("train", None, "one class"), ("a", "cat", "only a")]
)
def test_a_cap_with_nothing_to_cap_is_refused(split, classes, message):
    with pytest.raises(UsageError, match=message):
        sample(table([1, 2], split, classes), max_per_class=1)


def warning(batches, **given):
    tally = Tally()
    for batch in batches:
        tally.add(batch)
    return missing_classes(tally, options(**given), True)


def test_missing_classes_are_one_short_warning_with_the_advice_that_fits():
    unlabelled = table([1], "test")
    assert warning(table([1, 2], ["train", "val"], "cat") + unlabelled) is None
    uneven = table(range(4), ["train"] * 3 + ["val"], ["cat", "cat", "dog", "dog"]) + unlabelled
    assert "val lacks 'cat'. Pass --stratify --overwrite" in warning(uneven, splits=HALVES)
    assert "'cat'. Rejects take up a share" in warning(uneven, splits=HALVES, stratify=True)
    assert "--stratify" not in warning(uneven) + warning(uneven, splits="train=0.9,val=0.1")
    many = table(range(3000), classes=list(map(str, range(3000))))
    found = warning(sample(many, sample=10), sample=10)
    assert "and 2,987 more. A larger --sample" in found
    assert len(found) < 200


def test_thinned_batches_of_images_are_joined_and_lose_nothing():
    refill, joined = Refill(), []
    for number in range(12):
        paths = [b"%d" % (8 * number + n) for n in range(8)]
        schema = Schema({"image": IMAGE_FILE}, () if number else ("cat",))
        batch = Batch(origins(8, source=paths), {"image": pa.array(paths)}, schema)
        kept = batch.keep(np.arange(8) < 2 * (number % 2), "sample")
        if number == 5:
            kept = kept.reject({0: ("no_label", "")})
        joined += refill.add(kept, 8)
    joined += refill.flush()
    assert sorted(map(len, joined)) == [0, 1, 2, 8]
    paths = sorted(int(path) for batch in joined for path in batch.fields["image"].to_pylist())
    assert paths == [8, 9, 24, 25, 41, 56, 57, 72, 73, 88, 89]
    assert sum(batch.notes["filtered", "sample"] for batch in joined) == 84
    assert [r.source for batch in joined for r in batch.rejections] == ["40"]
    assert [batch.schema.labels for batch in joined if batch.schema.labels] == [("cat",)]


def test_a_sample_of_photos_is_part_of_the_full_run_and_opens_nothing_else(tmp_path, cli):
    photos, out = tmp_path / "photos", tmp_path / "out"
    save_images(photos, *(f"{name}/{n}.jpg" for name in ("ant", "cat", "dog") for n in range(8)))

    def stored(folder):
        return {(s, r["path"][0], r["label"][0]) for s in HALVES for r in records(folder, s)}

    given = {"splits": HALVES, "stratify": True}
    shardmill.convert(photos, tmp_path / "full", **given, workers=1)
    assert "steps" not in manifest(tmp_path / "full")
    full = sorted(stored(tmp_path / "full"))
    splits, paths, labels = zip(*full, strict=True)
    classes = list(map(str, labels))
    origin = origins(24, source=paths, position=range(24), split=splits, class_name=classes)
    kept = sample([Batch(origin, {}, Schema())], sample=6, max_per_class=1)
    part = {full[place] for place in column(kept, "position")}
    for _, path, _ in set(full) - part:
        (photos / path.decode()).write_bytes(b"not an image")
    flags = "--splits", "train=.5,val=.5", "--stratify", "--sample", 6, "--max-per-class", 1
    finished = cli("convert", photos, out, *flags, "--max-rejects", 0, "--workers", 2)
    assert stored(out) == part
    assert "--sample left out 12 records." in finished.out
    assert manifest(out)["steps"] == [
        {"step": "sample", "argument": "6", "filtered": 12},
        {"step": "max_per_class", "argument": 1, "filtered": 12 - len(part)},
    ]


def test_read_source_samples_tables_and_arrays(tmp_path):
    (tmp_path / "t.csv").write_text("x,kind\n" + "1,a\n" * 50)
    np.savez(tmp_path / "a.npz", x=np.zeros((30, 2)), y=np.arange(30) % 3)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = pipeline | "Rows" >> ReadSource(tmp_path / "t.csv", sample="10%", seed=3)
        assert_that(rows | beam.Map(lambda r: r["x"]), equal_to([1] * 5), label="Sampled")
        arrays = pipeline | "Arrays" >> ReadSource(tmp_path / "a.npz", max_per_class=2)
        assert_that(arrays | beam.Map(lambda r: int(r["y"])), equal_to([0, 1, 2] * 2))
