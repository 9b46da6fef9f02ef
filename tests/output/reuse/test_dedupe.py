"""--dedupe leaves nothing for `validate` to find, and says what it left out."""

import json
import shutil

import apache_beam as beam
import pytest
from support import manifest, records, save_image

from shardmill.config.convert import ConvertOptions
from shardmill.output.destination import Destination
from shardmill.output.publish_checks import failed_check
from shardmill.output.tally import Tally
from shardmill.records.batch import FILTERED
from shardmill.records.schema import Schema
from shardmill.shards.manifest import Manifest, Shard, Split
from shardmill.transforms import BuildExamples, WriteShards

GATE = "--validate", "--fail-on", "duplicate,near_duplicate,leakage,label_conflict"


def left_out(folder):
    lines = map(json.loads, (folder / "left_out.jsonl").read_text().splitlines())
    return [(line["id"], line["reason"], line["same_as"]) for line in lines]


def test_images_keep_one_of_each_set_and_are_not_decoded_again(site):
    shutil.rmtree(site.source)
    site.flags = "--resize", 48
    for name, seed, size in [
        ("train/cat/lone.png", 1, 64),
        ("train/cat/small.png", 2, 64),
        ("train/cat/very_large.png", 2, 128),
        ("train/dog/a.png", 3, 64),
        ("train/dog/b.png", 3, 64),
        ("train/dog/leak.png", 4, 128),
        ("val/dog/held.png", 4, 64),
        ("test/cat/either.png", 5, 64),
        ("test/fox/or.png", 5, 64),
    ]:
        save_image(site.source / name, seed, (size, size))
    site.sync()
    # Over half of the records go, with a split and a class, and --max-drop lets them.
    result = site.sync("--dedupe", *GATE)
    assert [result[key] for key in ("records", "filtered", "reused", "encoded")] == [4, 5, 4, 0]
    assert "--dedupe left no record of the split test." in result["warnings"]
    kept = ["train/cat/lone.png", "train/cat/very_large.png", "train/dog/a.png", "val/dog/held.png"]
    assert sorted(record["path"][0].decode() for record in records(site.out)) == kept
    listed = [
        ("test/cat/either.png", "label_conflict", "test/fox/or.png"),
        ("test/fox/or.png", "label_conflict", "test/cat/either.png"),
        ("train/cat/small.png", "near_duplicate", "train/cat/very_large.png"),
        ("train/dog/b.png", "duplicate", "train/dog/a.png"),
        ("train/dog/leak.png", "leakage", "val/dog/held.png"),
    ]
    assert left_out(site.out) == listed
    written = manifest(site.out)
    assert written["steps"] == [{"step": "dedupe", "argument": True, "filtered": 5}]
    assert written["splits"]["train"]["classes"] == {"cat": 2, "dog": 1}

    # The copy of a file that is gone takes its place, from what the last run kept of it.
    (site.source / "train/dog/a.png").unlink()
    assert site.sync("--dedupe", "--seed", 7, "--workers", 2)["records"] == 4
    assert site.decoded == []
    assert left_out(site.out) == listed[:3] + listed[4:]


def test_rows_keep_the_first_or_the_held_out_one_in_even_shards(cli, tmp_path):
    rows = [f"{n % 20},train" for n in range(60)] + ["3,test", "3,test"]
    (tmp_path / "rows.csv").write_text("\n".join(["n,part", *rows]))
    out, flags = tmp_path / "out", ("--split-column", "part", "--no-shuffle", "--shards", "train=2")
    result = cli("convert", tmp_path / "rows.csv", out, "--dedupe", "--json", *flags, *GATE).json
    assert (result["splits"], result["filtered"]) == ({"train": 19, "test": 1}, 42)
    assert [r["n"][0] for r in records(out, "train")] == [n for n in range(20) if n != 3]
    assert [shard["records"] for shard in manifest(out)["splits"]["train"]["shards"]] == [9, 10]
    assert len(left_out(out)) == 42


def test_write_shards_finds_copies_among_bytes_of_your_own(tmp_path):
    files = [("a.png", 1, 96), ("b.png", 1, 48), ("c.png", 2, 48)]
    given = [
        {"photo": save_image(tmp_path / name, seed, (size, size)).read_bytes(), "seed": seed}
        for name, seed, size in files
    ]
    with beam.Pipeline("FnApiRunner") as pipeline:
        built = pipeline | beam.Create(given) | BuildExamples()
        _ = built | WriteShards(tmp_path / "out", dedupe=True)
    kept = {record["photo"][0] for record in records(tmp_path / "out")}
    assert kept == {given[0]["photo"], given[2]["photo"]}


@pytest.mark.parametrize(
    ("kept", "copies", "is_refused"), [(100, 0, False), (50, 100, False), (50, 50, True)]
)
def test_the_copies_of_earlier_runs_hide_no_loss(kept, copies, is_refused):
    splits, steps = (
        {"train": Split((Shard("", 100, 0, ""),))},
        ({"step": "dedupe", "filtered": 50},),
    )
    before = Manifest(Schema(), splits, "none", 0, {}, {}, steps=steps)
    tally = Tally()
    tally.split("train").records, tally.notes[FILTERED, "dedupe"] = kept, copies
    failure = failed_check(Destination("out", ConvertOptions(dedupe=True), before), tally, None)
    assert ("would shrink" in (failure or "")) == is_refused
