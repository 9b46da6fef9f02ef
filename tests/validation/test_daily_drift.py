"""One day of 500 records against the other 29: what must be stopped, and what must not."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from statistics_inputs import figures, from_columns, with_roles

from shardmill.validation.checks.drift import drift_finding, drifted
from shardmill.validation.report.comparisons import comparison
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.report.page import render_page
from shardmill.validation.samples import Samples

CRITERIA = with_roles(label="label")
ROWS, DAYS = 500, 30
AMOUNTS = ("price", "heavy", "mostly_zero", "cents")


@cache
def day(number):
    random, rows = np.random.default_rng(number), np.arange(ROWS)
    seconds = 1_738_000_000 + number * 86_400 + random.integers(0, 86_400, ROWS)
    return {
        "price": random.normal(40, 9, ROWS).astype("f4"),
        "heavy": random.pareto(1.1, ROWS).astype("f4"),
        "mostly_zero": (random.lognormal(0, 1.5, ROWS) * (random.random(ROWS) < 0.1)).astype("f4"),
        "cents": random.lognormal(7, 2, ROWS).astype(int),
        "quantity": random.poisson(3, ROWS),
        "label": (random.random(ROWS) < 0.06).astype(int),
        "shop": random.zipf(1.5, ROWS).astype("S9"),
        "created": seconds,
        "created_ms": seconds * 1000,
        "sold": seconds.astype("M8[s]").astype("M8[D]").astype("S10"),
        "stamp": np.full(ROWS, 20250101 + number),
        "sale_day": np.full(ROWS, 1 + number),
        "invoice": (number * ROWS + rows) * 7 + random.integers(0, 7, ROWS),
    }


def measured(columns):
    return figures(from_columns(criteria=CRITERIA, **columns), criteria=CRITERIA)


@cache
def all_but(number):
    days = [day(other) for other in range(DAYS) if other != number]
    return measured({name: np.concatenate([each[name] for each in days]) for name in days[0]})


def as_released(splits):
    splits = copy.deepcopy(splits)
    for feature in splits["train"]["features"].values():
        feature.pop("magnitudes", None)
    return splits


def names(baseline, new, criteria=CRITERIA):
    return [change.feature for change in drifted(baseline, new, criteria)]


def faults(good):
    rows = np.arange(ROWS)
    for name in AMOUNTS:
        yield from ((name, good[name] * factor) for factor in (100, 10**6, 0))
    yield "price", np.where(rows, good["price"], good["price"] * 10**6)
    yield "price", np.where(rows % 50, good["price"], good["price"] * 100)
    yield "price", good["price"] * np.nan
    yield "label", good["label"] * 0
    yield "quantity", np.where(rows % 50, good["quantity"], -1)
    yield "created", good["created"] * 0
    yield "created", good["created_ms"]
    yield "sold", np.full(ROWS, b"")
    yield from ((name, None) for name in ("price", "created", "sold", "invoice"))


@pytest.mark.parametrize("number", [0, 14, 29])
def test_every_bad_day_is_stopped_and_its_feature_named(number):
    baselines = all_but(number), as_released(all_but(number))
    for fault, (name, values) in enumerate(faults(day(number))):
        columns = day(number) | {name: values}
        new = measured({key: column for key, column in columns.items() if column is not None})
        assert [names(baseline, new) for baseline in baselines] == [[name], [name]], fault


def test_no_good_day_is_stopped():
    days = [measured(day(number)) for number in range(DAYS)]
    for number, new in enumerate(days):
        others = days[number - 1], days[number - 7]
        for baseline in (all_but(number), as_released(all_but(number)), *others):
            assert drifted(baseline, new, CRITERIA) == [], number


@pytest.mark.parametrize(
    ("before", "after", "drifts"),
    [
        ("2025-01-31T10:00:00Z", "2025-02-01T10:00:00Z", False),
        ("31.01.2025", "01.02.2025", False),
        ("1/31/25 9:00 AM", "2/1/25 9:00 AM", False),
        ("Fri, 31 Jan 2025", "Sat, 01 Feb 2025", False),
        ("20250131", "20250201", False),
        ("2025-01-31", "unknown", True),
        ("1.2.10", "1.3.10", True),
    ],
)
def test_dates_as_text_may_move_on(before, after, drifts):
    old, new = (measured({"x": np.full(ROWS, text.encode())}) for text in (before, after))
    assert bool(names(old, new)) == drifts


def test_an_ignored_feature_may_drift_or_go():
    new = day(0) | {"price": day(0)["price"] * 100, "cents": day(0)["cents"] * 0}
    del new["shop"]
    criteria = replace(CRITERIA, ignore_drift=frozenset({"price", "shop"}))
    assert names(all_but(0), measured(new), criteria) == ["cents"]


def chart(baseline, name, values):
    new = measured({key: v for key, v in (day(0) | {name: values}).items() if v is not None})
    (change,) = drifted(baseline, new, CRITERIA)
    return {row.label: [bar.share for bar in row.bars] for row in comparison(change).chart.rows}


def test_each_side_of_a_chart_adds_up_to_all_of_its_records():
    for name, values in [*faults(day(0)), ("price", day(0)["price"] + 9)]:
        for baseline in (all_but(0), as_released(all_but(0))):
            shares = np.array(list(chart(baseline, name, values).values()))
            assert shares.min() >= 0 and len(shares) < 25, name
            assert shares.sum(axis=0) == pytest.approx([1, 1]), name


def test_a_chart_shows_both_sides_when_one_is_a_million_times_the_other():
    before = np.concatenate([day(number)["price"] for number in range(1, DAYS)])
    after = day(0)["price"] * 10**6
    rows = chart(all_but(0), "price", after)
    assert rows["20 to 50"] == pytest.approx([np.mean((before >= 20) & (before < 50)), 0])
    assert rows["20M to 50M"] == pytest.approx([0, np.mean((after >= 2e7) & (after < 5e7))])


def test_the_page_charts_drift_and_keeps_text_as_text():
    old, new = (measured({"<b>": np.full(ROWS, text)}) for text in (b"<u>", b"<s>"))
    finding = drift_finding([replace(c, place="<q>.csv") for c in drifted(old, new, CRITERIA)])
    report = Report("data", 1, new, [finding], frozenset(), False)
    page = render_page(report, Gallery(), Samples({}), CRITERIA)
    section = page.partition('<section id="drift">')[2].partition("</section>")[0]
    for tag in "busq":
        assert f"&lt;{tag}&gt;" in section and f"<{tag}>" not in section
