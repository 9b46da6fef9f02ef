"""The examples in docs/training.md, including those that `make test` has to leave out."""

import importlib.util
import re

import test_docs


def test_every_example_runs(cli, tmp_path, monkeypatch):
    page = test_docs.ROOT / "docs/training.md"
    needed = re.findall(r"^# needs: (\w+)$", page.read_text(), re.MULTILINE)
    assert needed and all(map(importlib.util.find_spec, needed))
    test_docs.test_the_examples_run(page, cli, tmp_path, monkeypatch)
