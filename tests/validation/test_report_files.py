import json

from report_inputs import criteria_of, images, numbers, texts

from shardmill.config.findings import ERRORS
from shardmill.validation.findings import Example, Finding
from shardmill.validation.report import charts
from shardmill.validation.report.cards import feature_cards
from shardmill.validation.report.files import write_report
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.report.terminal import validation_summary
from shardmill.validation.samples import Samples


def report_of(splits, findings=(), quick=False):
    return Report("shards", 2, splits, list(findings), frozenset(ERRORS), quick)


def shares(chart):
    return {row.label: [bar.share for bar in row.bars] for row in chart.rows}


def test_a_quick_run_removes_the_statistics_of_an_earlier_one(tmp_path):
    def write(features, quick):
        report = report_of({"all": {"records": 4, "features": features}}, quick=quick)
        write_report(str(tmp_path), report, Gallery(), Samples({}), criteria_of(quick=quick))
        return {path.name for path in tmp_path.glob("[!.]*")} - {"notes.txt"}

    (tmp_path / "notes.txt").write_text("mine")
    pages = {"report.html", "report.json", "fixes.csv"}
    assert write({"word": texts({"a": 4})}, quick=False) == {*pages, "schema.pbtxt", "stats.pb"}
    assert write({}, quick=True) == pages
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert "Passed the quick check" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "report.json").read_text())["records"] == 4


def test_charts_give_each_split_as_shares_of_itself():
    histogram = charts.histogram([numbers([300, 100]), None, numbers([1, 1])])
    assert shares(histogram) == {"0 to 1": [0.75, 0, 0.5], "1 to 2": [0.25, 0, 0.5]}
    splits = {"train": {"classes": {"ant": 10, "bee": 30}}, "val": {"classes": {"ant": 2}}}
    assert shares(charts.class_balance(splits)) == {"bee": [0.75, 0], "ant": [0.25, 1]}


def test_a_value_outside_a_partial_top_list_is_unknown_and_not_zero():
    chart = charts.top_values([texts({"a": 9}), texts({"b": 2}), texts({"b": 2}, values=5)])
    assert [bar.number for bar in chart.rows[0].bars] == [9, 0, None]


def test_only_estimates_are_marked():
    figures = numbers([3000, 1000], estimated=["median", "distinct"])
    (card,) = feature_cards({"all": {"records": 4000, "features": {"x": figures}}})
    lines = dict(card.lines)
    assert (lines["median"], lines["distinct"], lines["mean"]) == (["≈1"], ["≈4,000"], ["1.25"])
    assert not card.chart_is_estimated


def test_values_that_never_repeat_get_no_chart():
    features = {"id": texts(dict.fromkeys("abcdefghij", 1)), "kind": texts({"a": 9, "b": 1})}
    ids, kinds = feature_cards({"all": {"records": 10, "features": features}})
    assert ids.top is None
    assert shares(kinds.top) == {"a": [0.9], "b": [0.1]}


def test_the_summary_gives_the_verdict_three_examples_and_the_channels():
    splits = {
        "val": {"records": 2000, "features": {}},
        "train": {"records": 8, "features": {"image": images(8)}},
    }
    damaged = tuple(Example("train-0", n, 100 * n, detail="a bad checksum") for n in range(5))
    pair = Example("val-0", 1, 16, "b.jpg", same_as=Example("train-0", 0, 0, "a.jpg"))
    findings = [
        Finding("damaged_record", 5, "5 records are damaged.", damaged),
        Finding("leakage", 1, "1 image leaks.", (pair,)),
    ]
    assert validation_summary(report_of(splits, findings), "out").splitlines() == [
        "Failed: 1 error and 1 warning in shards.",
        "2,008 records in 2 shards: val 2,000, train 8.",
        "",
        "error damaged_record: 5 records are damaged.",
        "  train-0, record 0, offset 0: a bad checksum",
        "  train-0, record 1, offset 100: a bad checksum",
        "  train-0, record 2, offset 200: a bad checksum",
        "",
        "warning leakage: 1 image leaks.",
        "  b.jpg (val-0, record 1, offset 16)",
        "    and a.jpg (train-0, record 0, offset 0)",
        "",
        "Channels of 'image' in train, from 0 to 1:",
        "  mean = [0.4850, 0.4560, 0.4060]",
        "  std = [0.2290, 0.2240, 0.2250]",
        "",
        "Report: out/report.html",
        "Failed with 1 error and 1 warning. Review out/fixes.csv, then run your convert command "
        "again with --fixes out/fixes.csv",
    ]


def test_the_summary_stays_short_and_spells_out_control_characters():
    example = Example("a", path="\x1b[2J\nPassed")
    findings = [Finding("drift", 1, f"Feature {n} moved.", (example,)) for n in range(500)]
    lines = validation_summary(report_of({}, findings), None).splitlines()
    assert len(lines) < 25
    assert "  \\x1b[2J\\nPassed (a)" in lines
    assert lines[-3] == "And 495 more drift findings, which --json lists."
    assert lines[-1] == "Passed with 500 warnings."
