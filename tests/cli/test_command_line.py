"""What the command accepts and what it prints."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import pytest
from support import save_images

from shardmill.cli import arguments
from shardmill.jobs import convert

COMMAND = [sys.executable, "-m", "shardmill"]


@pytest.fixture(autouse=True)
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_images("pets", "cat/1.jpg", "cat/2.jpg", "dog/3.jpg")


@pytest.mark.parametrize("words", [["--help"], ["convert", "--help"]])
def test_help_has_examples_and_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "shardmill" in imported
    assert not imported & {"apache_beam", "tensorflow", "pyarrow", "numpy", "PIL"}
    assert "shardmill convert photos/" in done.stdout


@pytest.fixture
def help_of(cli, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def page(*words):
        with pytest.raises(SystemExit, match="0"):
            cli(*words)
        return capsys.readouterr().out

    return page


@pytest.mark.parametrize("command", ["convert", "validate", "inspect"])
def test_help_fits_a_screen_and_leads_to_every_flag(help_of, command):
    def flags_in(page):
        return set(re.findall(r"^  (--[\w-]+)", page, re.MULTILINE))

    first = help_of(command, "--help")
    assert len(first.splitlines()) <= 26
    assert max(map(len, first.splitlines())) <= 80
    assert help_of(command, "-h", "pets") == help_of(command, "pets", "-h") == first

    flags = set(getattr(arguments, f"{command}_parser")().flags) - {"-h", "--help"}
    assert flags_in(help_of(command, "--help", "all")) == flags
    topics = re.findall(r"\w+", first.rpartition(":")[2])
    by_topic = [flag for topic in topics for flag in flags_in(help_of(command, "--help", topic))]
    assert sorted(by_topic) == sorted(flags)


def test_another_commands_flag_is_not_taken_for_a_typo(cli):
    error = cli("convert", "pets", "out", "--model", "x", "--json").json["error"]
    assert error == "--model: no such option. It is an option of validate, not of convert."


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("convert pets out --split val", "of inspect, not of convert. Did you mean --splits?"),
        ("inspect pets --workers=2", "of convert and validate, not of inspect."),
        ("covert pets out", "Did you mean convert?"),
        ("convert pets", "OUTPUT needs a path"),
        ("convert nowhere out", "nowhere: no such file"),
        ("convert pets pets", "pets"),
        ("convert pets out --label z", "Did you mean --label-"),
        ("convert pets out --resise 3", "Did you mean --resize?"),
        ("convert pets out --shard_size=1MB", "Did you mean --shard-size?"),
        ("convert pets out --temp_locaton x", "Did you mean --temp_location?"),
        ("convert pets out --direct_num_workers many", "--direct_num_workers"),
        ("convert a.csv b.csv out", "in quotes"),
        ("validate pets --fail-on drfit", "Did you mean drift?"),
        ("validate pets --quick --schema s.pbtxt", "--quick"),
        ("inspect pets --shet s.png", "Did you mean --sheet?"),
        ("convert pets out --resize 0", "--resize: expected a size"),
        ("convert pets out --resize 8 --fit corp", "Did you mean crop?"),
        ("convert pets out --splits train=0.8,val=0.1", "add up to 0.9"),
        ("convert pets out --config nowhere.yaml", "nowhere.yaml"),
        ("convert pets out --config=", "--config needs a path"),
    ],
)
def test_a_wrong_call_is_exit_2_and_writes_nothing(cli, words, message):
    done = cli(*words.split(), "--json")
    assert done.code == 2
    assert message in done.json["error"] and message in done.err
    assert os.listdir() == ["pets"]


def test_beams_flags_pass_through(cli, monkeypatch):
    calls, run = [], convert.run_conversion
    monkeypatch.setattr(convert, "run_conversion", lambda call: calls.append(call) or run(call))
    done = cli("convert", "--job_name", "j", "pets", "--labels=a=b", "--dry_run=1", "out", "--json")
    assert calls[0].options.beam_args == ("--job_name", "j", "--labels=a=b", "--dry_run=1")
    assert done.json["records"] == 3
    assert "To write nothing, pass --dry-run" in done.err


def test_dry_run_writes_nothing(cli):
    assert "up to 3 records" in cli("convert", "pets", "out", "--dry-run").out
    assert os.listdir() == ["pets"]


def test_json_when_the_data_fails(cli, pets):
    (pets / "cat/page.jpg").write_text("<html>")
    done = cli("convert", "pets", "out", "--max-rejects", 0, "--json")
    assert (done.code, done.json["rejected"]) == (1, 1)
    assert "--max-rejects" in done.json["error"]


def test_a_source_with_no_image_is_exit_1(cli):
    os.mkdir("empty")
    done = cli("convert", "empty", "out", "--json")
    assert (done.code, done.json["records"]) == (1, 0)


@pytest.mark.parametrize(
    ("failure", "code"), [(OSError(28, "No space left", "out"), 3), (KeyboardInterrupt(), 130)]
)
def test_json_when_the_run_is_cut_short(cli, monkeypatch, failure, code):
    def fail(call):
        raise failure

    monkeypatch.setattr(convert, "run_conversion", fail)
    done = cli("convert", "pets", "out", "--json")
    assert done.code == code and done.json["error"] in done.err


def test_json_on_sigterm():
    os.mkfifo("c.yaml")  # Holds the command still, once it has started.
    words = [*COMMAND, "convert", "pets", "out", "--config", "c.yaml", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as run, open("c.yaml", "w"):
        run.send_signal(signal.SIGTERM)
        assert run.communicate(timeout=60)[0] == '{"error": "Stopped."}\n'
    assert run.returncode == 143


def test_the_summary_and_no_log_noise(pets):
    (pets / "cat/empty.jpg").touch()
    (pets / "notes.txt").write_text("words")
    words = [*COMMAND, "convert", "pets", "out", "--resize", "8"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    text = " ".join(done.stdout.split())
    assert text.startswith("Wrote 3 records to out: 1 shard")
    assert "train cat 2 dog 1 records 3 Rejected 1, listed in out/rejects.jsonl" in text
    assert "cat/empty.jpg" in text
    assert "Skipped 1 file: 1 .txt Re-encoded 3 images: 3 resized" in text
    assert text.endswith('shardmill.load("out", "train", batch_size=32, as_supervised=True)')
    lines = done.stderr.splitlines()
    assert lines[:2] == ["Format: images", "Found 4 images"]
    assert all(line.endswith(" left") for line in lines[2:-1]) and " 100%: " in lines[-2]
    assert lines[-1].startswith("warning: Rejected 1 of 4 records")


def test_quiet_prints_nothing(cli):
    done = cli("convert", "pets", "out", "--quiet")
    assert (done.code, done.out, done.err) == (0, "", "")


def test_a_terminal_gets_a_bar():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    words, shown = [*COMMAND, "convert", "pets", "out", "--json"], b""
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=terminal) as run:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):  # Its end.
            while chunk := file.read(4096):
                shown += chunk
        assert run.stdout.read().startswith(b'{"records": 3')
    assert b"\r100%|" in shown and b"| 3/3 [" in shown and b"images/s, 00:00 left]" in shown
