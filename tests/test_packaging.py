"""The wheel lists its packages by name, so a new folder can be left out of it."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_is_in_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([name, *module.parent.relative_to(ROOT / folder).parts])
        for name, folder in settings["package-dir"].items()
        for module in (ROOT / folder).rglob("*.py")
    }
    assert found == set(settings["packages"])
