"""Existing TFRecord shards as a source."""

from shardmill.config.formats import Format

FORMAT = Format(
    "tfrecord", f"{__name__}.source:TFRecords", rank=9, has_strays=True, takes=("label_from",)
)
