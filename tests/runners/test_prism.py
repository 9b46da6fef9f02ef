"""Both pipelines on Prism, which the command starts and stops by itself."""

import os
import shutil
from pathlib import Path

import comparisons
import pytest
from servers import running_commands
from support import manifest, save_image

SOURCES = Path(__file__).parents[1] / "formats/v2/sources"


@pytest.fixture
def prism(local):
    yield local.using("--runner", "PrismRunner", "--prism_location", os.environ["PRISM"])
    assert not any("--job_port" in command for command in running_commands())


def test_images_give_the_same_bytes(prism, local, photos, tmp_path):
    comparisons.check_images(prism, local, photos, tmp_path)
    comparisons.check_reshaping(prism, local, photos, tmp_path / "reshaped")


def test_a_table_gives_the_same_bytes(prism, local, trips, tmp_path):
    comparisons.check_table(prism, local, trips, tmp_path)


def test_zipped_clips_and_sequences_give_the_same_bytes(prism, local, tmp_path):
    clips = Path(shutil.make_archive(tmp_path / "moves", "zip", SOURCES / "moves"))
    output, _ = comparisons.convert_on_both(prism, local, clips, tmp_path / "video")
    assert manifest(output)["splits"]["train"]["records"] == 6
    rows, options = SOURCES / "visits.csv", ("--sequence-by", "user", "--order-by", "time")
    output, _ = comparisons.convert_on_both(prism, local, rows, tmp_path / "visits", *options)
    assert manifest(output)["splits"]["train"]["records"] == 4


def test_dedupe_keeps_the_same_records(prism, local, tmp_path):
    for name, seed, side in [("a/large.png", 1, 96), ("a/small.png", 1, 48), ("b/lone.png", 2, 48)]:
        save_image(tmp_path / "photos" / name, seed, (side, side))
    _, result = comparisons.convert_on_both(prism, local, tmp_path / "photos", tmp_path, "--dedupe")
    assert (result["records"], result["filtered"]) == (2, 1)


def test_validate_gives_the_same_report(prism, local, photos, tmp_path):
    comparisons.check_validate(prism, local, photos, tmp_path)


def test_a_workers_error_reaches_the_user(prism, local, tmp_path):
    comparisons.check_worker_failure(prism, local, tmp_path)


def test_the_gate_stops_bad_data_and_passes_good(prism, tmp_path):
    source, output, schema = tmp_path / "trips.csv", tmp_path / "out", tmp_path / "schema.pbtxt"
    schema.write_text('feature { name: "miles" type: INT int_domain { max: 100 } }')
    words = "convert", source, output, "--validate", "--schema", schema
    source.write_text("miles\n1\n2\n500\n")
    assert "schema_violation" in prism(*words, code=1).json["error"]
    assert (output / ".shardmill/report/report.json").exists()
    assert not (output / "manifest.json").exists()
    source.write_text("miles\n1\n2\n50\n")
    assert prism(*words).json["records"] == 3
    assert not (output / ".shardmill/report").exists()
