import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from statistics_inputs import figures, from_columns, from_rows, with_roles

from shardmill.errors import UsageError
from shardmill.records.schema import Feature, Schema
from shardmill.validation.checks.baseline_file import read_baseline
from shardmill.validation.checks.drift import Drift, drift_finding, drifted
from shardmill.validation.pictures import Picture

CRITERIA = with_roles(label="label", images=("image",))


def report(*chunks):
    return json.dumps({"format_version": 1, "splits": figures(*chunks, criteria=CRITERIA)}).encode()


def drift(old, new):
    criteria = replace(CRITERIA, baseline=report(*old))
    return list(Drift().findings(figures(*new, criteria=CRITERIA), criteria))


def population(seed, count):
    random = np.random.default_rng(seed)
    return {
        "normal": random.normal(0, 1, count).astype("f4"),
        "skewed": random.lognormal(0, 2, count).astype("f4"),
        "hour": random.integers(0, 24, count),
        "seldom": (random.random(count) < 0.02).astype(int),
        "city": random.zipf(1.5, count).astype("S9"),
        "payment": random.choice([b"cash", b"card", b"other"], count, p=[0.6, 0.39, 0.01]),
        "label": random.integers(0, 3, count),
        "row": np.arange(count) + seed * 10_000,
        "userId": random.integers(0, 50, count) + seed * 100,
        "token": random.integers(0, 2**60, count).astype("S19"),
    }


@pytest.mark.parametrize("sizes", [(3, 3), (10, 2000), (40, 40), (300, 100), (5000, 5000)])
def test_two_samples_of_one_population_give_none(sizes):
    for seed in range(0, 20 if min(sizes) < 1000 else 4, 2):
        old, new = (from_columns(**population(seed + at, n)) for at, n in enumerate(sizes))
        assert drift([old], [new]) == []


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("normal", lambda x: x + 0.5, "mean"),
        ("normal", lambda x: x * 3, "middle 80%"),
        ("skewed", lambda x: x * 8, ""),
        ("payment", lambda x: np.where(np.arange(len(x)) % 4, x, b"coin"), "'coin' 0% → 25%"),
        ("label", lambda x: x % 2, "class '0'"),
        ("hour", lambda x: x.astype("f4"), "type int64 → float"),
    ],
)
def test_a_change_is_found_and_named(name, change, words):
    new = population(2, 1000)
    new[name] = change(new[name])
    (finding,) = drift([from_columns(**population(1, 1000))], [from_columns("all", **new)])
    assert (finding.code, finding.count) == ("drift", 1)
    assert f"{name!r} in all ({words}" in finding.message


def test_one_finding_covers_every_feature_and_split():
    def splits(rows):
        return [from_rows(rows, "train"), from_rows(rows, "val")]

    old = [{"x": n % 5, "gone": 1, "tip": 1.0} | ({} if n else {"rare": 1}) for n in range(80)]
    new = [{"x": 50 + n % 5, "new": 1} | ({} if n % 4 else {"tip": 1.0}) for n in range(80)]
    (finding,) = drift(splits(old), splits(new))
    assert finding.count == 4
    for words in ("'gone' is gone", "'new' is new", "mean 2 → 52", "present in 100% → 25%"):
        assert words in finding.message


def photos(seed, size=100, level=100):
    random = np.random.default_rng(seed)
    pictures = []
    for row in range(30):
        side, grey = int(random.integers(size, size * 1.3)), int(random.normal(level, 20))
        sums, squares = (side**2 * grey,) * 3, (side**2 * (grey**2 + 60**2),) * 3
        pictures.append(Picture(row, None, "jpeg", side, side, 3, sums, squares))
    return [replace(from_rows([{"image": b"."}] * 30), pictures={"image": pictures})]


def test_images_drift_in_size_and_brightness():
    assert drift(photos(0), photos(1)) == []
    assert "mean height" in drift(photos(0), photos(1, size=200))[0].message
    assert "channel means" in drift(photos(0), photos(1, level=140))[0].message


def test_a_baseline_is_a_folder_or_its_report(tmp_path):
    content = report(from_columns(**population(0, 20)), *photos(0))
    (tmp_path / "report.json").write_bytes(content)
    assert read_baseline(str(tmp_path)) == read_baseline(str(tmp_path / "report.json")) == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b'{\n"splits": }', "line 2: not JSON"),
        (b"\xff\xd8\xff", "not JSON"),
        (b"[]", "Expected `object`"),
        (b'{"format_version": 2}', "Upgrade"),
        (b'{"format_version": 1, "splits": {"a": {"features": {}}}}', r"splits\.a: .* `records`"),
        (b'{"format_version": 1, "splits": {"a": {"records": 1, "features": {}}}}', "--quick"),
    ],
)
def test_a_bad_baseline_is_refused_with_its_place(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "report.json").write_bytes(content)
    with pytest.raises(UsageError, match=rf"report\.json.*{cause}"):
        read_baseline(str(tmp_path))


def test_an_ignored_name_that_matches_nothing_is_told():
    chunk = from_columns(**population(0, 20))
    criteria = replace(CRITERIA, baseline=report(chunk), ignore_drift=frozenset({"hour", "huor"}))
    (finding,) = Drift().findings(figures(chunk, criteria=CRITERIA), criteria)
    assert (finding.code, finding.count) == ("unknown_feature", 1)
    assert "names 'huor'," in finding.message


def test_the_advice_names_a_copy_since_publishing_deletes_a_failed_report():
    old, new = (figures(from_rows([{name: 1}] * 50)) for name in "ab")
    assert "a copy of this report" in drift_finding(drifted(old, new, CRITERIA)).message


def test_a_partition_column_drifts_only_by_turning_null():
    schema = Schema({"region": Feature("bytes", "text", is_partition=True)})
    criteria = replace(CRITERIA, manifest=SimpleNamespace(schema=schema))
    north, south, null = (
        figures(from_rows([{"x": 1} | row] * 50))
        for row in ({"region": "north"}, {"region": "south"}, {})
    )
    assert drifted(north, south, CRITERIA) and drifted(north, null, criteria)
    assert drifted(north, south, criteria) == drifted(null, south, criteria) == []
