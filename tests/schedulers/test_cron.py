"""The line in deploy/crontab, run as cron runs it."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import records, save_images

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


@pytest.fixture
def nightly(tmp_path):
    return shutil.copytree(DEPLOY / "nightly", tmp_path / "night ly")


def run_as_cron(nightly):
    text = (DEPLOY / "crontab").read_text()
    variables = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
    assert set(variables) == {"PATH", "NIGHTLY"}
    _, system = variables["PATH"].split(":", 1)
    variables = {"PATH": f"{Path(sys.executable).parent}:{system}", "NIGHTLY": str(nightly)}
    (line,) = re.findall(r"^(?:[\d*]\S* ){5}(.*)\n", text, re.MULTILINE)
    # A bare % ends the command, and what follows is its input.
    command, *given = (part.replace(r"\%", "%") for part in re.split(r"(?<!\\)%", line))
    return subprocess.run(
        ["/bin/sh", "-c", command],
        input="\n".join(given),
        env={"HOME": str(nightly.parent), "LOGNAME": "nobody", "SHELL": "/bin/sh", **variables},
        cwd=nightly.parent,
        capture_output=True,
        text=True,
    )


def test_a_good_night_fills_a_dated_folder_and_a_plain_log(nightly):
    config = nightly / "convert.yaml"
    config.write_text(config.read_text().replace("photos/${DAY}", "photos"))
    save_images(nightly / "photos", "cat/a.jpg", "cat/b.jpg", "émeu/c.jpg", "émeu/d.jpg")
    (nightly / "photos/cat/\x1b[31m\r.jpg").touch()

    done = run_as_cron(nightly)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")  # So cron sends no mail.
    (log,) = nightly.glob("????-??-??.log")
    assert len(records(nightly / "shards" / log.stem)) == 4
    assert (nightly / "reports" / log.stem / "report.json").exists()
    text = log.read_bytes().decode()
    assert text.replace("\n", "").isprintable()
    assert re.search(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d 100%: 5 of 5", text, re.M)


def test_a_bad_night_prints_its_log_and_keeps_its_exit_code(nightly):
    (nightly / "convert.yaml").write_text("source: photos/${NIGHT}\noutput: shards\n")
    done = run_as_cron(nightly)
    assert done.returncode == 2
    assert "line 1: the variable NIGHT is not set" in done.stdout


def test_a_backfill_follows_the_day_that_knows_every_class(nightly):
    script = runpy.run_path(str(nightly / "nightly.py"))

    def publish(day, *labels):
        for file in (f"shards/{day}/manifest.json", f"reports/{day}/report.json"):
            (nightly / file).parent.mkdir(parents=True, exist_ok=True)
            (nightly / file).write_text(json.dumps({"labels": labels}))

    def chosen(day):
        return script["model_for"](day), script["baseline_for"](day)

    assert chosen("2025-03-01") == (None, None)
    publish("2025-03-01", "cat")
    publish("2025-03-02", "cat")
    (nightly / "shards/2025-03-03/.shardmill").mkdir(parents=True)  # It was refused.
    assert chosen("2025-03-04") == ("2025-03-02", "2025-03-02")
    publish("2025-03-04", "cat", "emu")
    assert chosen("2025-03-03") == ("2025-03-04", "2025-03-02")
    publish("2025-03-03", "cat", "emu", "fox")
    assert chosen("2025-03-05") == ("2025-03-03", "2025-03-04")
