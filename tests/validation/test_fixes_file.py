"""fixes.csv: its cells, its order, and what becomes of an edited one."""

import csv
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from image_inputs import encoded, photo
from statistics_inputs import serialized
from support import save_images

from shardmill.config.validate import finding_codes
from shardmill.records.schema import Schema
from shardmill.records.spreadsheet import from_cell, to_cell
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Chunk, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.storage import editable
from shardmill.validation import flag_order
from shardmill.validation.criteria import Criteria
from shardmill.validation.findings import Finding
from shardmill.validation.flags import write_flags
from shardmill.validation.report.files import write_report
from shardmill.validation.report.fixes_file import fixes_csv
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.report.terminal import validation_summary
from shardmill.validation.roles import Roles, find_roles
from shardmill.validation.samples import Samples
from shardmill.validation.staged import rule_on
from shardmill.validation.summary import Summary, summarize_chunk

AT_RISK = [
    *("=1+1.jpg", "+a", "-a", "@a", "\ta", " =1", "'a", "''", "'007", "#N/A", "＝1+1"),
    *("007", "1e5", "1.5E-3", "1,000", "5%", "$5", "(5)", "1/2", "12:30", "3 pm", "TRUE", "false"),
    *(
        "2024-01-02",
        "2024-01-02T03:04:05Z",
        "MARCH1",
        "1-Sep",
        "Mon Jan 5 2020",
        "12345678901234567890",
    ),
]
SAFE = ["", "cat", "007.jpg", "cats/1.jpg", "a.csv#7", "may", "été, 1\n2.png", "n01440764", "it's"]


def test_only_what_a_spreadsheet_would_change_is_marked_as_text():
    assert [to_cell(text) for text in AT_RISK] == [f"'{text}" for text in AT_RISK]
    assert [to_cell(text) for text in SAFE] == SAFE
    assert [from_cell(to_cell(text)) for text in AT_RISK + SAFE] == AT_RISK + SAFE


def test_a_carriage_return_is_written_as_its_symbol():
    texts = ["\r=1", "a\r\nb", "a␍b", "␛\r", "=␛␍"]
    assert not any("\r" in to_cell(text) for text in texts)
    assert [from_cell(to_cell(text)) for text in texts] == texts


def test_a_cell_reads_the_same_after_a_spreadsheet_took_its_apostrophe_off():
    texts = ["=1+1.jpg", "007", "'tis.jpg"]
    assert [from_cell(text) for text in texts] == texts


@pytest.mark.parametrize("run_rows", [7, 100, 100_000])
def test_flags_come_most_certain_first_however_they_were_written(tmp_path, monkeypatch, run_rows):
    monkeypatch.setattr(flag_order, "RUN_ROWS", run_rows)
    rng = random.Random(run_rows)
    wanted = [(score, f"a.csv#{n}") for score in (1.0, 0.5, 0.25, None) for n in range(60)]
    rows, paths = rng.sample(wanted, len(wanted)), []
    while rows:
        size = rng.randint(1, 9)
        (scores, ids), rows = zip(*rows[:size], strict=True), rows[size:]
        paths.append(write_flags(str(tmp_path), len(ids), score=scores, id=ids))

    def listed(flags):
        return [(row["score"], row["id"]) for row in flags.to_pylist()]

    finding = Finding("duplicate", len(wanted), "", (), flags=tuple(paths))
    (tmp_path / "fixes.csv").write_bytes(b"".join(fixes_csv([finding], str(tmp_path))))
    written = rows_of(tmp_path / "fixes.csv")
    assert [(float(row["score"]) if row["score"] else None, row["id"]) for row in written] == wanted
    assert listed(flag_order.first_flags(paths, 70)) == wanted[:70]
    assert listed(flag_order.first_flags([], 70)) == []


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_file_spells_every_cell_as_one_cell_alone_is_spelled(tmp_path):
    rng = random.Random(0)
    bits = [*AT_RISK, *SAFE, *'etzx1_.,;"\r\n\x1c␍٣', "am", "Dec", "sunday", "ſep"]
    texts = sorted({"".join(rng.choices(bits, k=rng.randint(1, 3))) for _ in range(5_000)})
    path = write_flags(str(tmp_path), len(texts), id=texts, twin_id=texts, value=texts)
    finding = Finding("duplicate", len(texts), "", (), flags=(path,))
    (tmp_path / "fixes.csv").write_bytes(b"".join(fixes_csv([finding], str(tmp_path))))
    found = [(row["id"], row["same_as"], row["value"]) for row in rows_of(tmp_path / "fixes.csv")]
    assert sorted(found) == sorted((to_cell(text),) * 3 for text in texts)


def listed_for(rows, folder, size=7, **settings):
    """By code, the rows of fixes.csv. The chunks are merged backwards, as if by other workers."""
    payloads = [row if isinstance(row, bytes) else serialized(row) for row in rows]
    records = pa.array(payloads, pa.large_binary())
    roles = find_roles([parse_examples(records)], None)
    criteria = Criteria("data", None, (), roles, 0, str(folder), report=str(folder), **settings)
    total = Summary()
    for first in reversed(range(0, len(rows), size)):
        numbers = np.arange(first, min(first + size, len(rows)))
        chunk = Chunk(ShardFile("s", "s", "train", 0), records[first:][:size], numbers, numbers)
        total.merge(pickle.loads(pickle.dumps(summarize_chunk(chunk, criteria)[0])))
    findings = total.findings(total.statistics.figures(criteria), criteria)
    (folder / "fixes.csv").write_bytes(b"".join(fixes_csv(findings, str(folder))))
    found = {}
    for row in rows_of(folder / "fixes.csv"):
        found.setdefault(row["code"], []).append(row)
    return found


def numbers_in(rows):
    return [int(row["id"].rpartition("#")[2]) for row in rows]


def test_every_record_of_a_fault_is_listed_once_in_any_chunks(tmp_path):
    rows = [{"x": n, "y": 0.5, "z": 0.5, "label": n % 3, "age": 5} for n in range(300)]
    for row in rows[:14]:  # Whole chunks, in which nothing looks odd.
        row["x"] = "text"
    for row in rows[20:40]:
        row["y"] = row["z"] = float("nan")
    for row in rows[50:62]:
        row["label"] = -7
    for row in rows[70:85]:
        row["age"] = 200
    rows[100:112] = [b"\xff"] * 12
    schema = "".join(f'feature {{ name: "{name}" }}' for name in ("x", "y", "z", "label"))
    schema += 'feature { name: "age" type: INT int_domain { max: 120 } }'
    found = listed_for(rows, tmp_path, schema=schema)
    assert {code: (numbers_in(own), {r["action"] for r in own}) for code, own in found.items()} == {
        "type_mismatch": ([*range(14)], {"keep"}),
        "non_finite": ([*range(20, 40)], {"keep"}),
        "invalid_label": ([*range(50, 62)], {"keep"}),
        "schema_violation": ([*range(70, 85)], {"keep"}),
        "not_an_example": ([*range(100, 112)], {"drop"}),
    }
    assert found["non_finite"][-1]["detail"] == "y holds NaN or infinity; z holds NaN or infinity"
    assert found["invalid_label"][-1]["detail"].startswith("it is -7")
    assert found["schema_violation"][-1]["detail"] == "age holds 200"
    assert listed_for(rows, tmp_path, size=300, schema=schema) == found


def test_only_what_nothing_can_mend_is_proposed_for_dropping(tmp_path):
    whole = [encoded(photo(n)) for n in range(30)]
    images = [*(data[:-200] for data in whole[:12]), encoded(photo(0), "tiff"), *whole[12:]]
    rows = listed_for([{"image": data} for data in images], tmp_path)["undecodable_image"]
    assert numbers_in(rows) == [*range(13)]
    assert [row["action"] for row in rows] == ["drop"] * 12 + ["keep"]
    others = listed_for([b"\xff"] * 3, tmp_path)["not_an_example"]
    assert [row["action"] for row in others] == ["keep"] * 3


def test_each_invalid_box_is_described(tmp_path):
    def record(xmax):
        edges = {"xmin": 0.25, "ymin": 0.25, "xmax": xmax, "ymax": 0.5}
        return {f"image/object/bbox/{name}": edge for name, edge in edges.items()}

    rows = listed_for([record(0.5)] * 5 + [record(0.125)] * 15, tmp_path, size=20)["invalid_box"]
    assert numbers_in(rows) == [*range(5, 20)]
    assert "xmax 0.125" in rows[-1]["detail"]


def test_names_come_back_from_the_file_as_they_were(tmp_path):
    names = [name for name in AT_RISK + SAFE if name] + ['a;=1+1 "b".jpg']
    paths = [write_flags(str(tmp_path), len(names), id=names, twin_id=names, value=names)]
    content = b"".join(fixes_csv([Finding("duplicate", 1, "", flags=tuple(paths))], str(tmp_path)))
    (tmp_path / "fixes.csv").write_bytes(content)
    assert content.startswith(b"\xef\xbb\xbfid,code,score,same_as,action,value,")
    assert b'"a;=1+1 ""b"".jpg"' in content
    for column in ("id", "same_as", "value"):
        cells = [row[column] for row in rows_of(tmp_path / "fixes.csv")]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
        assert sorted(map(from_cell, cells)) == sorted(names)


def test_a_later_run_keeps_an_edited_file_and_says_so(cli, tmp_path):
    shard, report = tmp_path / "data.tfrecord", tmp_path / "report"
    with tf.io.TFRecordWriter(str(shard)) as writer:
        for number in range(30):
            writer.write(serialized({"n": number, "y": float("inf") if number < 12 else 0.5}))
    done = cli("validate", shard, "--report", report)
    fixes = report / "fixes.csv"
    assert [row["id"] for row in rows_of(fixes)] == [f"data.tfrecord#{n}" for n in range(12)]
    assert done.out.splitlines()[-1] == (
        f"Passed with 1 warning. Review {fixes}, then run: shardmill convert {shard} NEW "
        f"--format tfrecord --fixes {fixes}"
    )

    fixes.write_bytes(edited := fixes.read_bytes().replace(b"keep", b"drop"))
    (report / "fixes.1.csv").write_text("an earlier review")
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    done = cli("validate", shard, "--report", report, "--json", "--quiet")
    assert f"is now {report}/fixes.2.csv" in done.err
    assert (report / "fixes.2.csv").read_bytes() == edited
    assert (report / "fixes.1.csv").read_text() == "an earlier review"
    first = rows_of(fixes)[0]
    assert (first["id"], first["code"]) == ("data.tfrecord#29", "damaged_record")


@pytest.mark.parametrize(("given", "is_kept"), [("../r/fixes.csv", True), ("my/fixes.csv", False)])
def test_the_file_that_made_the_shards_is_kept_though_unedited(tmp_path, given, is_kept):
    editable.write(str(tmp_path / "r/fixes.csv"), [b"id,action\na.jpg,drop\n"])
    manifest = Manifest(Schema(), {}, "none", 0, {"fixes": [given]}, {})
    criteria = Criteria("shards", manifest, (), Roles(), 0, str(tmp_path), quick=True)
    report = Report("shards", 1, {}, [], frozenset(), True)
    write_report(str(tmp_path / "r"), report, Gallery(), Samples({}), criteria)
    assert (tmp_path / "r/fixes.1.csv").exists() == is_kept
    assert rows_of(tmp_path / "r/fixes.csv") == []


def test_a_code_that_could_never_be_found_is_refused(cli, tmp_path):
    source = save_images(tmp_path / "in", "cat/0.jpg")
    done = cli("convert", source, tmp_path / "out", "--validate", "--fail-on", "outlier")
    assert done.code == 2 and "--fail-on outlier needs embeddings" in done.err
    done = cli("validate", tmp_path, "--fail-on", "outlier")
    assert done.code == 2 and "--fail-on outlier needs --model" in done.err


def test_only_an_edited_file_outlives_its_folder(tmp_path):
    path = tmp_path / "report/fixes.csv"
    editable.write(str(path), [b"id\n"])
    editable.clear(str(path))
    assert not list(path.parent.iterdir())
    editable.write(str(path), [b"id\n"])
    editable.delete_folder_of(str(path))
    assert not path.parent.exists()
    editable.write(str(path), [b"id\n"])
    path.write_text("id\nmine\n")
    (path.parent / "report.html").touch()
    editable.delete_folder_of(str(path))
    assert list(path.parent.glob("[!.]*")) == [path]


def test_a_notice_fails_only_when_it_is_named():
    findings = [Finding("leakage", 1, "It leaks."), Finding("dark", 2, "2 are dark.")]

    def report(found, *words):
        return Report("shards", 1, {}, found, finding_codes(list(words)), False)

    assert report(findings[1:], "warning").ok and not report(findings[1:], "dark").ok
    assert report(findings, "error").to_json()["findings"][1]["severity"] == "notice"
    lines = validation_summary(report(findings, "error"), None).splitlines()
    assert "notice dark: 2 are dark." in lines
    assert lines[-1] == "Passed with 1 warning and 1 notice."
    assert rule_on(report(findings, "error"), "out").warnings == ["leakage: It leaks."]
    assert "\ndark: 2 are dark." in rule_on(report(findings, "dark"), "out").failure
