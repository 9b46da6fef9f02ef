"""The manifest says what made the data. No credential reaches OUTPUT or a log."""

import gzip
import importlib.metadata
import json

import pytest
from support import manifest, rejects, save_images

from shardmill.config.file import read_config
from shardmill.errors import UsageError
from shardmill.messages import redacted

SECRET = "Hunter2Hunter2"
URLS = {
    f"s3://me:{SECRET}@bucket/a.png": "s3://***@bucket/a.png",
    f"s3://me:a/{SECRET}+b@bucket/a.png": "s3://***@bucket/a.png",
    f"https://me:p@{SECRET}@example.com/a.png": "https://***@example.com/a.png",
    f"s3://bucket/a.png?X-Amz-Date=1&X-Amz-Signature={SECRET}": "s3://bucket/a.png?***",
    f"https://example.com/a.png?sv=1&sig={SECRET}&se=2": "https://example.com/a.png?***",
}


def stored(folder):
    files = (path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return b"".join(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data for data in files)


def test_options_and_versions_are_recorded_and_credentials_are_not(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAY", "2025-03-01")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, SECRET)
    save_images(tmp_path / "2025-03-01", "a.png")
    (tmp_path / "rows.csv").write_text(
        "\n".join(["id,image", *(f"1,{u}" for u in URLS), "2,a.png"])
    )
    (tmp_path / "c.yaml").write_text(
        "image_root: ${DAY}\n"
        "beam_args:\n- --s3_secret_access_key=${AWS_SECRET_ACCESS_KEY}\n"
        f"missing: ['https://me:{SECRET}@example.com/none']\n"
    )

    words = ("rows.csv", "out", "--config", "c.yaml", "--image-column", "image", "--resize", 8)
    done = cli("convert", *words, "--s3_session_token", SECRET)

    assert done.code == 0, done.err
    found = manifest("out")
    assert found["options"] == {
        "resize": "8x8",
        "image_column": "image",
        "image_root": "2025-03-01",
        "missing": ["https://***@example.com/none"],
    }
    assert {"shardmill", "pillow", "pyarrow", "numpy"} <= found["versions"].keys()
    assert found["versions"] == {n: importlib.metadata.version(n) for n in found["versions"]}
    for reject, shown in zip(rejects("out"), URLS.values(), strict=True):
        assert shown in reject["message"]
    assert SECRET.encode() not in stored(tmp_path / "out")
    assert SECRET not in done.out + done.err


def test_a_stores_keys_stay_out_of_a_data_set_read_from_it(cli, s3_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", SECRET)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    source = s3_bucket.upload(save_images(tmp_path / "in", "cat/a.png"), "in")
    done = cli("convert", source, tmp_path / "out")
    assert done.code == 0, done.err
    assert SECRET.encode() not in stored(tmp_path / "out")


@pytest.mark.parametrize("url", URLS)
@pytest.mark.parametrize("words", ["{} out", "in {}", "in out --from val={}"])
def test_a_path_with_a_credential_is_refused_unquoted(cli, tmp_path, monkeypatch, words, url):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    done = cli("convert", *words.format(url).split(), "--format", "table", "--json")
    assert done.code == 2 and URLS[url] in json.loads(done.out)["error"]
    assert SECRET not in done.out + done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text", ["s3://bucket/icon@2x.png", "http://host:80/a@2x.png", "gs://b/why?.png", "a:b@c?sig=1"]
)
def test_other_text_is_left_alone(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from:\n  val: /mnt/${API_TOKEN}/val", "line 2: API_TOKEN looks like a credential"),
        ("source: ${db_password}", "line 1: db_password looks like a credential"),
        ("exclude:\n- ${AWS_SECRET_ACCESS_KEY}", "exclude could be stored"),
        ("output: shards/${EMPTY}", "EMPTY is not set, or is empty"),
        ("output: shards/${DAY", "no closing }"),
    ],
)
def test_a_variable_that_cant_be_used_is_an_error(tmp_path, monkeypatch, text, message):
    for name in ("API_TOKEN", "db_password", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("EMPTY", "")
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_config(tmp_path / "c.yaml")
