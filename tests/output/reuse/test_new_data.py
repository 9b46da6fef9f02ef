"""The gate compares new source files with the baseline by themselves."""

import csv
import json
import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from support import shard_bytes

from shardmill.config.validate import ValidateOptions
from shardmill.records.partitions import partition_of
from shardmill.shards.locate import find_dataset
from shardmill.shards.read import first_records
from shardmill.validation.new_data import Verdicts
from shardmill.validation.preparation import make_criteria
from shardmill.validation.summary import summarize_chunk

ROWS = 200
BAD = {  # The column that is spoilt, and how.
    "hundred": ("amount", lambda value: value * 100),
    "million": ("amount", lambda value: value * 1e6),
    "zero": ("amount", lambda value: 0.0),
    "one-class": ("label", lambda value: "kept"),
    "negative": ("quantity", lambda value: -value),
    "null": ("amount", lambda value: None),
}


def write_day(path, seed, rows=ROWS, column=None, spoil=None):
    random = np.random.default_rng(seed)
    columns = {
        "amount": random.lognormal(3, 0.8, rows).round(2).tolist(),
        "quantity": random.integers(1, 9, rows).tolist(),
        "label": random.choice(["kept", "returned", "lost"], rows, p=[0.6, 0.3, 0.1]).tolist(),
    }
    if column:
        columns[column] = map(spoil, columns[column])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def drift_in(out):
    report = json.loads((out / ".shardmill/report/report.json").read_text())
    return [finding["message"] for finding in report["findings"] if finding["code"] == "drift"]


def test_each_bad_day_is_named_and_no_good_one(cli, tmp_path):
    days, out, baseline = tmp_path / "days", tmp_path / "out", tmp_path / "baseline"
    for day in range(29):
        write_day(days / f"day-{day}.csv", day)
    # A first run that fails its check leaves a report, which spares this test a run.
    (tmp_path / "schema").write_text('feature { name: "none" presence { min_count: 1 } }')
    command = "convert", days, out, "--label-column", "label", "--workers", 1, "--validate"
    assert cli(*command, "--schema", tmp_path / "schema").code == 1
    shutil.move(out / ".shardmill/report", baseline)
    command += "--baseline", baseline

    write_day(days / "accepted.csv", 40, ROWS, *BAD["negative"])
    (days / "holiday.csv").write_text("amount,quantity,label\n")
    warned = cli(*command)
    assert warned.code == 0
    assert "In accepted.csv: 'quantity'" in warned.err
    assert "holiday.csv is empty" in warned.err
    assert not [line for line in warned.err.splitlines() if "warning" in line and "day-" in line]
    before = shard_bytes(out)

    os.utime(days / "accepted.csv", (1, 1))
    shutil.copy(days / "accepted.csv", days / "accepted-copy.csv")
    write_day(days / "day-29.csv", 29)
    write_day(days / "day-3.csv", 3, ROWS, *BAD["hundred"])
    for seed, (name, fault) in enumerate(BAD.items(), 50):
        write_day(days / f"{name}.csv", seed, ROWS, *fault)
    for part in range(4):
        write_day(days / f"parts/good/part-{part}.csv", 60 + part, ROWS // 4)
        write_day(days / f"parts/bad/part-{part}.csv", 70 + part, ROWS // 4, *BAD["hundred"])
    write_day(days / "day-30.csv", 30, 0)
    write_day(days / "day-31.csv", 31, ROWS // 10)
    failed = cli(*command, "--fail-on", "drift")
    assert failed.code == 1
    assert shard_bytes(out) == before
    expected = {f"{name}.csv": column for name, (column, _) in BAD.items()}
    expected |= {"day-3.csv": "amount", "parts/bad/": "amount"}
    assert dict(re.findall(r"In (\S+): '(\w+)'", failed.err)) == expected
    missing = "missing: day-30.csv is empty, day-31.csv has 20 rows where 200 are usual. "
    assert missing in failed.err
    assert "million.csv" in (out / ".shardmill/report/report.html").read_text()


def test_new_images_are_judged_together(cli, tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "out"
    random = np.random.default_rng(0)

    def add(name, count, brightest):
        for number in range(count):
            path = photos / ("cat", "dog")[number % 2] / f"{name}{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, brightest, (8, 8, 3), np.uint8)).save(path)

    add("old", 100, 256)
    assert cli("convert", photos, out, "--workers", 1).code == 0
    # Its figures are found without a run, which would take seconds.
    dataset = find_dataset(str(out))
    criteria = make_criteria(dataset, ValidateOptions(), str(tmp_path / "scratch"))
    summary, _ = summarize_chunk(first_records(dataset.shards[0], 100), criteria)
    report = {"format_version": 1, "splits": summary.statistics.figures(criteria)}
    (tmp_path / "baseline").write_text(json.dumps(report))
    add("dark", 20, 60)
    gate = "--validate", "--baseline", tmp_path / "baseline", "--fail-on", "drift"
    assert cli("convert", photos, out, "--workers", 1, *gate).code == 1
    (message,) = drift_in(out)
    assert "In the 20 new records in cat/, dog/: 'image'" in message
    assert "channel means" in message


@pytest.mark.parametrize(
    ("name", "partition"),
    [
        ("2024/day-1.csv", "2024/day-1.csv"),
        ("part-0.csv", "part-0.csv"),
        ("2024-01-01/part-00001-ab.parquet", "2024-01-01/"),
        ("year=2024/day=1/ab.parquet", "year=2024/day=1/"),
    ],
)
def test_part_files_make_one_partition(name, partition):
    assert partition_of(name) == partition


def test_an_empty_part_is_no_empty_partition():
    rows = {"day=1/part-0.csv": 0, "day=1/part-1.csv": 90, "day=2/part-0.csv": 0, "day=3/": 0}
    (finding,) = Verdicts().findings(rows, lambda digest: True)
    assert "missing: day=2/ is empty, day=3/ is empty. " in finding.message
