"""What the page shows of a flagged record."""

import json
import re

import tensorflow as tf
from statistics_inputs import serialized

import shardmill


def test_a_record_shows_its_own_values_whatever_its_neighbours_hold(tmp_path):
    kinds = [{"size": [1, 2]}, {"size": "big", "note": "new"}, {"size": []}]
    with tf.io.TFRecordWriter(str(tmp_path / "train.tfrecord")) as writer:
        for record in kinds * 2:
            writer.write(serialized(record))

    shardmill.validate(tmp_path / "train.tfrecord", report=tmp_path / "report", workers=1)

    page = (tmp_path / "report/report.html").read_text()
    review = json.loads(re.search('id="review">(.*?)</script>', page)[1])
    shown = sorted(record["values"] for record in review["records"])
    expected = [[["size", "1, 2"]], [["size", "big"], ["note", "new"]], [["size", ""]]]
    assert shown == sorted(expected * 2)
