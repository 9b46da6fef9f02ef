"""Reviewing in a real browser: from findings, through clicks and keys, to fixed shards."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browser import open_browser
from PIL import Image
from report_inputs import criteria_of, numbers, texts
from support import records

import shardmill
from shardmill.config.findings import ERRORS
from shardmill.shards.locate import find_dataset
from shardmill.shards.read import read_shard
from shardmill.validation.findings import Finding
from shardmill.validation.flags import write_flags
from shardmill.validation.report import previews, review
from shardmill.validation.report.files import write_report
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.roles import roles_in
from shardmill.validation.samples import Samples

MARKUP = "<img src=x onerror=alert(1)>"
ODD_NAME = 'train/cat/=1+1, "a";<!--<script>.png'
ROWS = 30


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def changes_in(path):
    found = {(row["id"], row["action"], row["value"]) for row in rows_of(path)}
    return {row for row in found if row[1] != "keep"}


def card(browser, id):
    """A selector of the first card on view for a record."""
    place = browser.all(".record .path").index(id)
    browser.all(".record", "e.removeAttribute('id')")
    browser.evaluate(f"document.querySelectorAll('.record')[{place}].id = 'wanted'")
    return "#wanted"


def test_choices_on_photos_reach_the_shards(browser, tmp_path):
    source, chance = tmp_path / "photos", np.random.default_rng(0)
    for split in ("train", "val"):
        for name in ("cat", "007", MARKUP):
            (source / split / name).mkdir(parents=True)
            for number in range(5):
                blots = Image.fromarray(chance.integers(0, 256, (8, 8, 3), np.uint8))
                blots.resize((400, 400)).save(source / split / name / f"{number}.jpg")
    for number in range(5):
        shutil.copy(source / f"val/cat/{number}.jpg", source / f"train/cat/leak{number}.jpg")
    shutil.copy(source / "train/cat/0.jpg", source / ODD_NAME)
    (source / f"train/cat/{MARKUP}.jpg").write_text("<html>")
    shardmill.convert(source, tmp_path / "shards", max_rejects=1, workers=1)
    shardmill.validate(tmp_path / "shards", report=tmp_path / "report", workers=1)
    page = tmp_path / "report/report.html"
    browser.open(page)

    assert browser.all(".verdict", "e.className") == ["verdict warning"]
    assert browser.all(".rejects li :first-child") == [f"train/cat/{MARKUP}.jpg"]
    assert "400" in browser.all("#sources")[0]
    assert browser.all("#finding-0 .record .path") == [ODD_NAME, "train/cat/0.jpg"]
    assert browser.all("#finding-0 .about span") == ["train", "400×400"] * 2
    sizes = browser.all("#finding-0 img", "e.naturalWidth")
    assert sizes == [320, 320]
    assert browser.download("#download").read_bytes() == page.with_name("fixes.csv").read_bytes()

    browser.click(f"{card(browser, ODD_NAME)} [value=relabel]")
    browser.press("0")  # The list of classes has the focus.
    browser.click(f"{card(browser, 'train/cat/leak0.jpg')} [value=keep]")
    browser.press("ArrowRight", "d", "m", "Enter", "r", "<", "Escape")
    assert browser.all("#finding-1 .position") == ["1–4 of 5"]
    browser.press(*["ArrowRight"] * 5, "k")
    assert browser.all("#finding-1 .position") == ["5–5 of 5"]

    browser.open(page, width=390)
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert browser.all("#tally") == ["3 to drop · 2 to relabel · 1 to move"]
    fixes = browser.download("#download")
    assert changes_in(fixes) == {
        (ODD_NAME, "relabel", "'007"),
        ("train/cat/leak1.jpg", "move", "val"),
        ("val/cat/1.jpg", "relabel", MARKUP),
        *(
            (id, "drop", "")
            for id in ("val/cat/0.jpg", "train/cat/leak2.jpg", "train/cat/leak3.jpg")
        ),
    }

    shardmill.convert(source, tmp_path / "fixed", max_rejects=1, fixes=fixes, workers=1)
    stored = {
        record["path"][0].decode(): (split, record["class_name"][0].decode())
        for split in ("train", "val")
        for record in records(tmp_path / "fixed", split)
    }
    assert len(stored) == 33
    assert stored[ODD_NAME] == ("train", "007")
    assert stored["train/cat/leak1.jpg"] == ("val", "cat")
    assert stored["val/cat/1.jpg"] == ("val", MARKUP)
    assert "val/cat/0.jpg" not in stored


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "rows.csv").write_text("n,note\n" + "".join(f"{n}.1,{MARKUP}\n" for n in range(ROWS)))
    shardmill.convert(folder / "rows.csv", folder / "shards", compression="gzip", workers=1)
    return find_dataset(folder / "shards")


def report_on(table, folder, features=None, **flagged):
    """Each code flags a range of the records, and the first of them has the id `=0`."""
    (chunk,) = read_shard(table.shards[0])
    findings = []
    for code, (rows, action) in flagged.items():
        place = {
            "shard": chunk.shard.name,
            "record": chunk.numbers[rows],
            "offset": chunk.offsets[rows],
        }
        ids = [f"={row}" if row < 20 else f'=a\n"b", {row}' for row in rows]
        scores = [1 - row / 100 for row in rows]
        path = write_flags(str(folder), len(rows), **place, id=ids, score=scores, action=action)
        findings.append(Finding(code, len(rows), "Look.", flags=(path,)))
    splits = {"train": {"records": ROWS, "features": features or {}}}
    report = Report(str(folder), 1, splits, findings, frozenset(ERRORS), False)
    criteria = replace(criteria_of(roles_in(table)), manifest=table.manifest, scratch=str(folder))
    write_report(str(folder), report, Gallery(), Samples({}, dataset=table), criteria)
    return folder / "report.html"


def test_a_row_in_two_findings_has_its_values_and_one_decision(browser, table, tmp_path):
    browser.open(
        report_on(table, tmp_path, non_finite=(range(2), "drop"), outlier=(range(10), None))
    )
    values = browser.all("#finding-0 li:first-child td")
    assert (bool(re.fullmatch(r"\d+\.1", values[0])), values[1]) == (True, MARKUP)
    assert browser.all("#finding-0 li:first-child button:enabled") == ["Keep", "Drop"]
    assert browser.all("#finding-1 .record", "e.dataset.action")[:3] == ["drop", "drop", "keep"]
    browser.click("#finding-1 [value=keep]")
    assert browser.all("#finding-0 .record", "e.dataset.action") == ["keep", "drop"]
    browser.click("#finding-1 .next")
    browser.click("#finding-1 .drop-page")
    rows = [(row["id"], row["action"]) for row in rows_of(browser.download("#download"))]
    assert rows[:4] == [("'=0", "keep"), ("'=1", "drop")] * 2
    assert [id for id, action in rows[4:] if action == "drop"] == ["'=8", "'=9"]


@pytest.mark.parametrize("options", [{}, {"fixes": "first.csv"}])
def test_a_second_review_is_told_to_keep_the_first(table, tmp_path, options):
    table = replace(table, manifest=replace(table.manifest, options=options))
    page = report_on(table, tmp_path, outlier=(range(1), None)).read_text()
    assert ("its fixes will be undone" in page) == bool(options)


def test_proposals_that_the_page_lacks_are_not_lost(browser, table, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "MOST_ROWS", 12)
    monkeypatch.setattr(previews, "MOST_RECORDS", 5)
    page = report_on(
        table, tmp_path, non_finite=(range(ROWS), "drop"), outlier=(range(28, 30), None)
    )
    browser.open(page)
    (limits,) = browser.all(".limits")
    assert "first 10 of 30 records" in limits
    assert "Only 3 are shown with" in limits
    assert "no room for 20 of the proposed fixes" in browser.all("#lacking")[0]
    browser.click("[value=keep]")
    partial = browser.download("#download")
    assert (partial.name, len(changes_in(partial))) == ("fixes-partial.csv", 9)

    browser.choose_file("#lacking input", partial)
    assert "lacks some of this report's rows" in browser.all("#lacking")[0]
    browser.choose_file("#lacking input", page.with_name("fixes.csv"))
    whole = browser.download("#download")
    assert whole.name == "fixes.csv"
    assert changes_in(whole) == changes_in(page.with_name("fixes.csv")) - {("'=0", "drop", "")}
    assert len(changes_in(whole)) == ROWS - 1


@pytest.mark.parametrize(
    ("module", "limit"),
    [(previews, "MOST_INFLATED"), (previews, "MOST_BYTES"), (review, "MOST_ROW_BYTES")],
)
def test_each_bound_leaves_the_most_certain_records(table, tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 400)
    page = report_on(table, tmp_path, outlier=(range(ROWS), None)).read_text()
    data = json.loads(re.search('id="review">(.*?)</script>', page)[1])
    shown = [record["cell"] for record in data["records"] if "values" in record]
    assert 0 < len(shown) < 20
    assert shown == [f"'={row}" for row in range(len(shown))]


def test_notices_leave_the_headline_green_and_constants_have_no_statistics(
    browser, table, tmp_path
):
    one = {
        "distinct": 1,
        "min": 3.0,
        "max": 3.0,
        "zeros": 0,
        "infinite": 0,
        "nan": 0,
        "quantiles": [3.0] * 11,
    }
    features = {
        "channels": numbers([5], **one),
        "format": texts({"jpeg": 5}),
        "sparse": texts({"x": 5}, missing=5),
        "with_nan": numbers([5], **one | {"nan": 1}),
        "varied": texts({"a": 3, "b": 2}),
    }
    browser.open(report_on(table, tmp_path, features, outlier=(range(1), None)))
    assert browser.all("h1") == ["Passed with 1 notice"]
    assert browser.all(".verdict", "e.className") == ["verdict passed"]
    assert browser.all("#constants code") == ["channels = 3", "format = jpeg"]
    sparse, varied, with_nan = browser.all("#features .card")
    assert sparse.split() == ["sparse", "bytes", "Always", "x", "train", "present", "50%"]
    assert ("60%" in varied, "NaN" in with_nan) == (True, True)
