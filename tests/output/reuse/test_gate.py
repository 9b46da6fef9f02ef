"""`convert --validate` publishes only what passes."""

import json
import shutil

import pytest
from support import manifest, records, save_images, shard_bytes

import shardmill
from shardmill.config.findings import ERRORS
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.validation.findings import Example, Finding
from shardmill.validation.report.model import Report
from shardmill.validation.staged import rule_on

AT_MOST_100 = 'feature { name: "miles" type: INT int_domain { max: 100 } }'


@pytest.fixture
def photos(tmp_path):
    names = (f"{s}/{c}/{n}.jpg" for s in ("train", "val") for c in ("cat", "dog") for n in range(3))
    return save_images(tmp_path / "photos", *names)


def write_trips(path, miles):
    path.write_text("miles\n" + "".join(f"{n}\n" for n in miles))
    return path


def published(folder):
    return {p.name: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.iterdir() if p.is_file()}


def test_bad_data_leaves_the_good_in_place(cli, photos, tmp_path):
    out, kept = tmp_path / "out", tmp_path / "out/.shardmill/report"
    command = "convert", photos, out, "--compression", "gzip", "--shards", 2, "--validate"
    assert cli(*command, "--fail-on", "leakage").code == 0
    assert len(records(out)) == 12
    assert not kept.exists()
    before = published(out)

    shutil.copy(photos / "train/cat/0.jpg", photos / "val/cat/leak.jpg")
    failed = cli(*command, "--fail-on", "leakage", "--json")
    assert failed.code == 1
    assert published(out) == before
    for text in ("leakage", "val/cat/leak.jpg", "train/cat/0.jpg", str(kept / "report.html")):
        assert text in failed.err
        assert text in failed.json["error"]
    assert (kept / "report.html").is_file()
    assert "--fixes" in failed.err and "val/cat/leak.jpg" in (kept / "fixes.csv").read_text()
    report = json.loads((kept / "report.json").read_text())
    assert (report["ok"], report["records"]) == (False, 13)

    passed = cli(*command, "--json")
    assert passed.code == 0
    assert "warning: leakage: " in passed.err
    assert any("val/cat/leak.jpg" in warning for warning in passed.json["warnings"])
    assert len(records(out)) == 13
    assert not kept.exists()
    assert not list(out.rglob("*.rows"))
    assert cli("validate", out, "--fail-on", "leakage", "--json").json == report


def test_an_unchanged_source_still_meets_a_new_gate(tmp_path):
    trips, out = write_trips(tmp_path / "trips.csv", range(150)), tmp_path / "out"
    schema = tmp_path / "schema.pbtxt"
    shardmill.convert(trips, out)
    ungated = shard_bytes(out), manifest(out)

    schema.write_text(AT_MOST_100.replace("100", "200"))
    shardmill.convert(trips, out, validate=True, schema=schema)
    assert (shard_bytes(out), manifest(out)) == ungated

    schema.write_text(AT_MOST_100)
    for _ in range(2):  # A failure isn't remembered as "nothing changed".
        with pytest.raises(DataError, match=r"schema_violation: .*miles"):
            shardmill.convert(trips, out, validate=True, schema=schema)


def test_a_config_gates_a_first_run_on_drift(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shardmill.convert(write_trips(tmp_path / "monday.csv", [1, 2, 3] * 100), "monday")
    shardmill.validate("monday", report="report")
    write_trips(tmp_path / "tuesday.csv", [70, 80, 90] * 100)
    (tmp_path / "gate.yaml").write_text("validate: true\nbaseline: report\nfail_on: [drift]\n")
    failed = cli("convert", "tuesday.csv", "tuesday", "--config", "gate.yaml")
    assert failed.code == 1
    assert "drift: " in failed.err
    assert published(tmp_path / "tuesday") == {}


def test_a_guard_speaks_before_the_gate(cli, photos, tmp_path):
    (photos / "train/cat/empty.jpg").touch()
    failed = cli("convert", photos, tmp_path / "out", "--validate", "--max-rejects", 0)
    assert failed.code == 1
    assert "--max-rejects allows 0" in failed.err
    assert not (tmp_path / "out/.shardmill/report").exists()


def test_the_gate_holds_on_a_store(cli, s3_bucket, tmp_path):
    schema, out = tmp_path / "schema.pbtxt", s3_bucket / "out"
    schema.write_text(AT_MOST_100)
    command = "convert", tmp_path / "trips.csv", out, "--validate", "--schema", schema
    write_trips(tmp_path / "trips.csv", range(100))
    assert cli(*command).code == 0
    before = s3_bucket.get("out/manifest.json")
    write_trips(tmp_path / "trips.csv", range(150))
    failed = cli(*command)
    assert failed.code == 1
    assert f"{out}/.shardmill/report/report.html" in failed.err
    assert s3_bucket.get("out/manifest.json") == before
    assert not json.loads(s3_bucket.get("out/.shardmill/report/report.json"))["ok"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": "s"}, "--schema needs --validate"),
        ({"baseline": "b"}, "--baseline needs --validate"),
        ({"fail_on": "error"}, "--fail-on needs --validate"),
        ({"validate": True, "fail_on": "leekage"}, "leakage"),
        ({"validate": True, "schema": "absent.pbtxt"}, "absent.pbtxt: there is no such file"),
        ({"validate": True, "baseline": "absent"}, "absent: there is no such file"),
    ],
)
def test_a_wrong_gate_fails_before_the_launch(photos, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        shardmill.convert(photos, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_damage_to_staged_shards_invites_a_retry():
    damage = Finding("damaged_record", 1, "1 record is damaged.", (Example("train", 0),))
    with pytest.raises(SurroundingsError, match="don't read back"):
        rule_on(Report("out", 1, {}, [damage], frozenset(ERRORS), quick=False), "out")


def test_a_table_of_images_is_examined_once_by_each_gate(photos, tmp_path):
    shutil.copy(photos / "train/cat/0.jpg", photos / "train/twin.jpg")
    (photos / "list.csv").write_text("file\ntrain/cat/0.jpg\ntrain/twin.jpg\nval/dog/1.jpg\n")

    def convert(**gate):
        return shardmill.convert(photos / "list.csv", tmp_path / "out", image_column="file", **gate)

    convert()
    decoded_chunk, before = convert(validate=True), published(tmp_path / "out")
    assert [warning.partition(":")[0] for warning in decoded_chunk.warnings] == ["duplicate"]
    assert decoded_chunk.encoded == 0
    assert convert(validate=True).warnings == decoded_chunk.warnings
    assert published(tmp_path / "out") == before
    with pytest.raises(DataError, match=r"twin\.jpg"):
        convert(validate=True, fail_on="duplicate")
