"""The examples that use other tools, including those that `make test` has to leave out."""

import importlib.util
import re

import pytest
import test_docs


@pytest.mark.parametrize("name", ["training.md", "containers.md"])
def test_every_example_runs(name, cli, tmp_path, monkeypatch):
    page = test_docs.ROOT / "docs" / name
    needed = re.findall(r"^# needs: (\w+)$", page.read_text(), re.MULTILINE)
    assert needed and all(map(importlib.util.find_spec, needed))
    test_docs.test_the_examples_run(page, cli, tmp_path, monkeypatch)
