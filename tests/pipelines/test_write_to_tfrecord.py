"""Beam's own TFRecord sink writes every byte of every shard."""

import errno

import pytest
from apache_beam.io import WriteToTFRecord
from support import shard_bytes

from shardmill.output import merge
from shardmill.storage.store import BLOCK_BYTES
from shardmill.storage.upload import Upload

STOCK_SINK = type(WriteToTFRecord("any")._sink)


class Tapped:
    def __init__(self, file):
        self.file, self.written = file, b""

    def write(self, chunk):
        self.written += bytes(chunk)
        self.file.write(chunk)

    def __getattr__(self, name):
        return getattr(self.file, name)


@pytest.fixture
def through_the_sink(monkeypatch):
    """What was written to each file between the stock sink's opening and closing it."""
    files, stock_open, stock_close = [], STOCK_SINK.open, STOCK_SINK.close

    def close(sink, tapped):
        stock_close(sink, tapped.file)
        files.append(tapped.written)

    monkeypatch.setattr(STOCK_SINK, "open", lambda sink, path: Tapped(stock_open(sink, path)))
    monkeypatch.setattr(STOCK_SINK, "close", close)
    monkeypatch.setattr(merge, "WINDOW_BYTES", 2000)  # Several blocks to a shard.
    return files


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("place", ["disk", "s3", "gs"])
def test_the_published_shards_are_what_the_sink_wrote(
    cli, photos, tmp_path, new_bucket, through_the_sink, place, compression
):
    out = tmp_path / "a[1]" / "out"
    bucket = None if place == "disk" else new_bucket(place)
    flags = "--shards", 3, "--compression", compression
    finished = cli("convert", photos, bucket / "a[1]/out" if bucket else out, *flags)
    assert finished.code == 0, finished.err
    if bucket:
        bucket.download("a[1]/out", out)
    assert len(through_the_sink) == 3
    assert sorted(through_the_sink) == sorted(shard_bytes(out).values())


def test_a_shard_that_is_cut_short_never_reaches_the_store(cli, photos, bucket, monkeypatch):
    def write_half(plan, write, sidecars):
        write(b"half")
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr("shardmill.transforms.sink.write_shard", write_half)
    monkeypatch.setattr("shardmill.output.staging.tidy", lambda *_, **__: None)
    assert cli("convert", photos, bucket / "out").code == 3
    assert {key.rpartition(".")[2] for key in bucket.listing()} == {"part"}


def test_an_upload_of_several_blocks_appears_only_when_it_is_closed(bucket):
    whole, cut = Upload(bucket / "whole"), Upload(bucket / "cut")
    chunks = b"a" * (BLOCK_BYTES - 1), b"bc", b"d"
    for chunk in chunks:
        whole.write(chunk)
        cut.write(chunk)
    cut.abandon()
    if bucket.scheme == "s3":  # The GCS emulator lists an upload as soon as it begins.
        assert bucket.listing() == []
    whole.close()
    assert bucket.get("whole") == b"".join(chunks)
    assert "cut" not in bucket.listing()
