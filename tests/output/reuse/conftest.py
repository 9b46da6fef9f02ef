import pytest
from support import save_images
from syncing import Site

from shardmill.imaging import prepare
from shardmill.workers import helpers


@pytest.fixture
def site(cli, tmp_path, monkeypatch):
    """Twelve images, which are decoded in this process."""
    decoded, open_image = [], prepare.open_image

    def watched(data):
        decoded.append(data)
        return open_image(data)

    monkeypatch.setattr(prepare, "open_image", watched)
    monkeypatch.setattr(helpers, "call", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr("shardmill.jobs.convert._expects_helpers", lambda _: False)
    names = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(6)]
    return Site(cli, save_images(tmp_path / "photos", *names), tmp_path / "out", decoded)
