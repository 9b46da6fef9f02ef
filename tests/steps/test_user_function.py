"""What `--map` names: how it is found, loaded in a helper, and told from an earlier version."""

import functools
import json
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

import shardmill
from shardmill.config.call import convert_call
from shardmill.workers import helpers


def parse(value):
    return convert_call("source", "out", None, {"map": value}).options.map


def write(folder, **modules):
    for name, source in modules.items():
        path = folder / f"{name.replace('__in__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip())


APPLY = """
try:
    answer = function.load()(record)
except BaseException as error:
    answer = function.blame(error)
"""


@pytest.fixture
def run():
    """Calls a function in a helper. As text, since a helper would be slow to import this module."""
    code = f"exec({APPLY!r}) or answer"
    with helpers.started(0, ""):
        yield lambda f, record: helpers.call(eval, code, {"function": f, "record": record})


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


SCRIPT = """
    from __future__ import annotations
    import argparse, dataclasses, importlib, pathlib, sys
    import sizes

    argparse.ArgumentParser().parse_args()

    @dataclasses.dataclass
    class Tile:
        side: int

    named = importlib.import_module("by" + "_name")

    def tile(record):
        from parts.inner import DEPTH
        return Tile(sizes.SIDE).side, DEPTH, named.X, pathlib.Path(__file__).name

    if __name__ == "__main__":
        sys.exit("run as a script")
"""
SIBLINGS = {
    "sizes": "SIDE = 8",
    "by_name": "X = 1",
    "parts__in__inner": "from .deep import DEPTH",
    "parts__in__deep": "DEPTH = 3",
}


@pytest.mark.parametrize("file", ["tiles", "tokenize", "numpy", "my tiles-2"])
def test_a_file_runs_as_a_script_would_even_once_it_is_gone(tmp_path, run, file):
    write(tmp_path / "code", **{file: SCRIPT}, **SIBLINGS)
    function = parse(f"{tmp_path}/code/{file}.py:tile")
    shutil.rmtree(tmp_path / "code")
    assert run(pickle.loads(pickle.dumps(function)), {}) == (8, 3, 1, f"{file}.py")
    assert function.name == f"{file}.py:tile"
    assert "sizes" not in sys.modules


def test_a_module_is_found_in_the_working_folder_or_on_the_callers_path(here, run, monkeypatch):
    write(here, near="def f(r): return 'near'", lib__in__far="def f(r): return 'far'")
    monkeypatch.syspath_prepend(here / "lib")
    assert run(parse("near:f"), {}) == "near"
    assert run(parse("far:f"), {}) == "far"
    assert run(parse("lib.far:f"), {}) == "far"
    assert run(parse("json:dumps"), {}) == "{}"


WRONG = {
    "crop.py": "expected FILE.py:NAME",
    "corp.py:crop": "corp.py: no such file. Did you mean crop.py?",
    "corp:crop": "no module is named corp. Did you mean crop?",
    "crop.py:corp": "crop.py has no corp. Did you mean crop?",
    "crop.py:two": "crop.py:two must take one argument, the record: missing",
    "crop.py:SIZE": "crop.py:SIZE is of the type int, not a function",
    "crop.py:Crop": "crop.py:Crop is a class",
    "crop.py:later": "crop.py:later is async",
    "syntax.py:f": "syntax.py, line 2: IndentationError",
    "needs.py:f": "needs.py, line 1: ModuleNotFoundError: No module named 'not_installed'",
    "leaves.py:f": "leaves.py, line 1: SystemExit: 0",
    "dies.py:f": "dies.py:f: loading it ended Python (exit code 7)",
    "yaml:safe_load": "yaml is both installed and in the working folder",
    "s3://bucket/crop.py:crop": "give a file on this machine",
}


@pytest.mark.parametrize("value", WRONG)
def test_a_wrong_function_is_refused_before_any_work(here, value):
    crop = """
        SIZE = 3
        def crop(record): ...
        def two(record, size): ...
        async def later(record): ...
        class Crop:
            def __call__(self, record): ...
    """
    write(here, crop=crop, syntax="def f(r):\nreturn r", needs="import not_installed", yaml="")
    write(here, leaves="raise SystemExit(0)", dies="import os; os._exit(7)")
    with pytest.raises(shardmill.UsageError) as refusal:
        shardmill.convert(".", "out", map=value)
    assert WRONG[value] in str(refusal.value)
    assert not (here / "out").exists()


def test_a_worker_that_lacks_what_the_module_needs_says_so(here, run):
    write(here, model="weights = open('weights.bin').read()\ndef f(r): ...")
    (here / "weights.bin").touch()
    function = parse("model.py:f")
    (here / "weights.bin").unlink()
    assert "a worker can't load model.py:f: model.py, line 1: FileNotFound" in run(function, {})


def test_a_value_that_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(shardmill.UsageError, match=r"<lambda> can't be sent .*_thread\.lock"):
        parse(lambda record: lock)


FACTOR = 2


def scale(record, by=1):
    return record * by * FACTOR


class Scaler:
    @functools.cached_property
    def model(self):
        return 7

    def __call__(self, record):
        return record * self.model


def test_any_callable_runs_with_todays_values(run, monkeypatch):
    monkeypatch.setitem(globals(), "FACTOR", 10)

    @functools.cache
    def model():
        return 5

    callables = {
        "scale": (functools.partial(scale, by=3), 30),
        "Scaler": (Scaler(), 7),
        "<lambda>": (lambda record: record * model(), 5),
    }
    for name, (given, expected) in callables.items():
        options = convert_call("source", "out", None, {"map": given}).options
        assert run(options.map, 1) == expected
        assert options.recorded() == {"map": name}


def test_an_error_inside_a_library_names_the_functions_own_line(here, run):
    write(here, read="import json\ndef f(r):\n    return json.loads(r)")
    assert run(parse("read.py:f"), "x").startswith("read.py, line 3: JSONDecodeError: Expecting")
    function, line = parse(lambda record: json.loads(record)), sys._getframe().f_lineno
    assert run(function, "x").startswith(f"{Path(__file__).name}, line {line}: JSONDecodeError")


def test_the_fingerprint_follows_the_file_its_siblings_and_what_it_reads(here):
    main = "import sib\nN = open('n.txt').read()\ndef f(r):\n    import lazy\n    return N"
    write(here, main=main, sib="A = 1", lazy="B = 1", unused="")
    (here / "n.txt").write_text("1")
    seen = [parse("main.py:f").fingerprint]
    write(here, unused="C = 1")
    shutil.copytree(here, here / "moved")
    assert parse("moved/main.py:f").fingerprint == seen[0]
    for file, more in ("main.py", " + 'x'"), ("sib.py", "0"), ("lazy.py", "0"), ("n.txt", "0"):
        (here / file).write_text((here / file).read_text() + more)
        seen.append(parse("main.py:f").fingerprint)
    assert len(set(seen)) == len(seen)


FINGERPRINTS = """
    import dataclasses, enum, functools, re, sys, typing
    import numpy as np
    from shardmill.config.function import user_function

    class Kind(enum.Enum):
        CAT = 1

    @dataclasses.dataclass
    class Keep(typing.Generic[typing.TypeVar("T")]):
        names: set
        def __call__(self, record):
            return record in {"a", "b", "c", "d"} or self.names and weights() and Kind.CAT

    @functools.cache
    def weights():
        return WEIGHTS, re.compile("x")

    for names, last in ("abcdef", 0), ("abcdeg", 0), ("abcdef", 1):
        WEIGHTS = np.zeros((100, 100), order="F")
        WEIGHTS[50, 50] = last
        print(user_function(Keep(set(names))).fingerprint.hex())
"""


def test_the_fingerprint_of_a_scripts_function_follows_its_values_and_not_the_process(tmp_path):
    runs = []
    for seed in "12":
        write(tmp_path, **{f"script{seed}": FINGERPRINTS})
        command = [sys.executable, tmp_path / f"script{seed}.py"]
        runs.append(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))
    assert runs[0] == runs[1]
    assert len(set(runs[0].split())) == 3


def test_what_it_prints_goes_to_standard_error(here, run, capfd):
    talk = """
        import os, sys, warnings
        def f(r):
            print("x" * 200_000, "né")
            os.system("echo child; cat")
            warnings.warn("careful")
            print("unfinished", end="", file=sys.stderr)
            return sys.stdin.read()
    """
    write(here, talk=talk)
    assert run(parse("talk.py:f"), {}) == ""
    out, err = capfd.readouterr()
    assert out == ""
    assert err.startswith("x" * 200_000 + " né\nchild\n")
    assert "talk.py:5: UserWarning: careful" in err
    assert err.endswith("unfinished")


def test_a_slow_first_call_is_no_stall_and_a_model_is_loaded_once(here, run, monkeypatch):
    slow = "import time\ncalls = []\ndef f(r):\n time.sleep(r); calls.append(r); return calls"
    write(here, slow=slow)
    function = parse("slow.py:f")
    monkeypatch.setattr(helpers, "PATIENCE", 0.05)
    assert run(function, 1) == [1]
    assert run(function, 0) == [1, 0]
    with pytest.raises(helpers.HelperCrashed, match="stuck"):
        run(function, 60)


def test_no_file_of_a_source_is_run_when_it_is_the_working_folder(tmp_path):
    from PIL import Image

    source = tmp_path / "source"
    marks = f"open({str(tmp_path / 'ran')!r}, 'a').write(__name__ + ' ')"
    names = "json", "numpy", "yaml", "PIL", "simplejpeg", "apache_beam", "cloudpickle", "pickle"
    write(source, **dict.fromkeys(names, marks))
    (source / "cat").mkdir()
    Image.new("RGB", (8, 8)).save(source / "cat/a.png")
    write(tmp_path, same="import numpy\ndef f(record): return record")
    flags = "--format", "images", "--resize", "4", "--map", "../same.py:f"
    command = [sys.executable, "-m", "shardmill", "convert", ".", "../out", *flags]
    subprocess.run(command, cwd=source, check=True)
    assert not (tmp_path / "ran").exists()


def test_a_helper_imports_nothing_from_the_working_folder(here, monkeypatch):
    write(here, colorsys="raise SystemExit")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    assert helpers.call_fresh(60, eval, "__import__('colorsys').ONE_THIRD", {}) == 1 / 3
