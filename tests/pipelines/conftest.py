import pytest
from support import save_images

from shardmill.sources import units


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Twenty images in two classes, cut into enough units to occupy several workers."""
    monkeypatch.setattr(units, "UNIT_BYTES", 18_000)
    names = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(10)]
    return save_images(tmp_path / "photos", *names)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def convert(cli, photos, out):
    """Converts `photos` into `out`, and checks the exit code."""

    def run(*flags, code=0):
        finished = cli("convert", photos, out, *flags)
        assert finished.code == code, finished.err
        return finished

    return run
