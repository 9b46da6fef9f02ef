"""What passes between a launcher and distant workers: the wheel, the image, and the results."""

import email
import importlib.metadata
import re
import shutil
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.runners.portability.flink_runner import FlinkRunner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import save_images

import shardmill
from shardmill.config.convert import ConvertOptions
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError
from shardmill.output.destination import open_destination
from shardmill.pipelines.launch.staleness import refuse_stale_conversion, renew_validation
from shardmill.pipelines.launch.wheel import build_wheel
from shardmill.shards.locate import find_dataset
from shardmill.validation.preparation import make_criteria

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    save_images(folder / "in", "cat/a.png", "dog/b.png")
    shutil.copy(folder / "in/cat/a.png", folder / "in/dog/copy.png")
    shardmill.convert(folder / "in", folder / "out", workers=1)
    return folder / "out"


def test_the_wheel_pins_every_dependency_but_tensorflow(tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        lines = email.message_from_bytes(archive.read(name)).get_all("Requires-Dist")
    pins = dict(line.split("==") for line in lines)
    assert pins == {name: importlib.metadata.version(name) for name in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][e] for e in ("arrayrecord", "audio", "aws", "video"))
    needs = [*project["dependencies"], *(need for extra in extras for need in extra)]
    declared = {canonicalize_name(Requirement(need).name) for need in needs}
    assert declared - pins.keys() == {"tensorflow"}
    assert "et-xmlfile" in pins and "keras" not in pins  # Of openpyxl, and of TensorFlow.


def test_flinks_containers_get_the_wheel(cli, shards, tmp_path, monkeypatch):
    staged = []

    def submit(_, graph, options):
        staged.extend(d for e in graph.components.environments.values() for d in e.dependencies)
        return SimpleNamespace(_job_id="job-1")

    monkeypatch.setattr(FlinkRunner, "run_portable_pipeline", submit)
    done = cli(
        *("validate", f"file://{shards}", f"--report=file://{tmp_path}", "--runner=FlinkRunner"),
        *("--job_endpoint=flink.invalid:8099", "--environment_type=DOCKER"),
        *("--no_wait_until_finish", "--experiments=disable_logging_submission_environment"),
    )
    assert done.out == f"Started the job job-1.\nThe job writes {tmp_path}/report.json last.\n"
    assert any(b"py3-none-any.whl" in artifact.role_payload for artifact in staged)


def test_the_image_has_the_pinned_beam():
    version = re.search(r"ARG BEAM_VERSION=(\S+)", (ROOT / "deploy/Dockerfile").read_text())[1]
    assert f"apache-beam=={version}" in (ROOT / "constraints.txt").read_text().split()


def test_a_report_comes_back_through_files_unchanged(cli, shards, tmp_path):
    words = "validate", shards, "--json", "--workers=1", "--fail-on=duplicate"
    here = cli(*words)
    there = cli(*words, "--runner=BundleBasedDirectRunner", f"--temp_location={tmp_path}")
    assert here.json["findings"][0]["examples"][0]["same_as"]
    assert (there.code, there.out) == (1, here.out)
    assert list(tmp_path.iterdir()) == []


def test_a_template_refuses_an_output_that_has_changed(shards, tmp_path):
    destination = open_destination(str(tmp_path), ConvertOptions())
    refuse_stale_conversion(destination)
    shutil.copytree(shards, tmp_path, dirs_exist_ok=True)
    with pytest.raises(UsageError, match="has changed since"):
        refuse_stale_conversion(destination)
    refuse_stale_conversion(open_destination(str(tmp_path), ConvertOptions()))


def test_a_template_validates_the_same_shards_afresh_and_no_others(shards, tmp_path):
    dataset = find_dataset(shutil.copytree(shards, tmp_path / "shards"))
    (earlier := tmp_path / "result.json").write_text("{}")
    criteria = replace(make_criteria(dataset, ValidateOptions(), ""), handover=str(earlier))
    renew_validation(dataset, criteria)
    assert not earlier.exists()
    Path(dataset.shards[0].path).unlink()
    with pytest.raises(UsageError, match="has changed since"):
        renew_validation(dataset, criteria)
