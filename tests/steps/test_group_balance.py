"""--stratify with --group-by."""

from collections import Counter, defaultdict

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from support import manifest, records, save_images

import shardmill
from shardmill.records.batch import Batch, origins
from shardmill.records.schema import Schema
from shardmill.steps import group_balance
from shardmill.steps.splits import Splitter
from shardmill.transforms import BuildExamples, ReadSource, WriteShards

SHARES = {"train": 0.8, "val": 0.1, "test": 0.1}


def divide(groups, classes, size=5000):
    splitter, partitions = Splitter(SHARES, 0), defaultdict(list)
    names = list(map(str, classes))
    whole = Batch(origins(len(groups), group=groups, class_name=names, split="train"), {}, Schema())
    for start in range(0, len(whole), size):
        for number, table in group_balance.partitioned(whole.piece(start, size), splitter):
            partitions[number].append(table)
    parts = [group_balance.census(tables, splitter) for tables in partitions.values()]
    strata = group_balance.balanced(parts, splitter)
    return splitter.assign(whole, strata).origin["split"].to_pylist(), strata


def test_equal_groups_meet_the_shares_exactly():
    groups = np.arange(2000) // 4
    splits, _ = divide(groups, groups % 50)
    counts = Counter(zip(groups % 50, splits, strict=True))
    assert counts == {(n, s): round(40 * SHARES[s]) for n in range(50) for s in SHARES}


@pytest.mark.parametrize("seed", range(3))
def test_uneven_groups_of_mixed_classes_stay_whole_and_come_near(seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(150) + 1000 * seed, random.integers(1, 40, 150))
    classes = random.choice(3, len(groups), p=[0.7, 0.25, 0.05])
    classes = np.where(groups % 5 == 0, 3, classes)
    splits, _ = divide(groups, classes)
    assert len(set(zip(groups, splits, strict=True))) == 150
    counts = Counter(zip(classes, splits, strict=True))
    for name, total in Counter(classes).items():
        for split, share in SHARES.items():
            assert counts[name, split] / total == pytest.approx(share, abs=0.015)
    assert divide(groups[::-1], classes[::-1], size=500)[0] == splits[::-1]


@pytest.mark.parametrize("first", range(0, 1200, 100))
def test_a_group_too_large_for_a_small_split_gives_way_to_many(first):
    groups = first + np.repeat(np.arange(42), [48, 12, *[1] * 40])
    assert Counter(divide(groups, [0] * 100)[0]) == {"train": 80, "val": 10, "test": 10}


def test_few_of_very_many_groups_need_remembering():
    splits, strata = divide(np.arange(40_000), [0] * 40_000)
    assert Counter(splits) == {"train": 32_000, "val": 4000, "test": 4000}
    assert sum(map(len, strata.moved_groups.values())) < 300


def test_a_labels_table_is_grouped_by_path_and_a_rerun_moves_no_group(tmp_path):
    table, out = tmp_path / "in/labels.csv", tmp_path / "out"
    reading = {"image_column": "file", "label_column": "kind"}
    writing = {"splits": "train=0.5,val=0.5", "stratify": True, "group_by": r"p(\d+)_"}

    def save(patients, kinds, *more):
        rows = {
            f"p{p}_{n}.jpg": kinds[p % 2 * n] for p in range(patients) for n in range(len(kinds))
        }
        save_images(table.parent, *rows)
        table.write_text("\n".join(["file,kind", *map(",".join, rows.items()), *more]))

    def places(folder):
        splits = manifest(folder)["splits"]
        return {(r["path"][0].split(b"_")[0], s) for s in splits for r in records(folder, s)}

    save(12, "ab")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | ReadSource(table, **reading) | BuildExamples() | WriteShards(out, **writing)
    before = places(out)
    assert len(before) == 12
    assert manifest(out)["moved_groups"]
    assert [s["classes"] for s in manifest(out)["splits"].values()] == [{"a": 9, "b": 3}] * 2

    save(17, "acc", "gone.jpg,a", "p1_0.jpg,b")
    assert shardmill.convert(table, out, **reading, **writing).rejected == 1
    assert before < places(out)
    assert len(places(out)) == 17
