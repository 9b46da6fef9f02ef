"""What the page shows of a flagged record."""

import json
import re

import tensorflow as tf

import shardmill


def example(**values):
    message = tf.train.Example()
    for name, items in values.items():
        feature = message.features.feature[name]
        (feature.bytes_list if bytes in map(type, items) else feature.int64_list).value.extend(
            items
        )
    return message.SerializeToString()


def test_a_record_shows_its_own_values_whatever_its_neighbours_hold(tmp_path):
    kinds = [example(size=[1, 2]), example(size=[b"big"], note=[b"new"]), example(size=[])]
    with tf.io.TFRecordWriter(str(tmp_path / "train.tfrecord")) as writer:
        for record in kinds * 2:
            writer.write(record)

    shardmill.validate(tmp_path / "train.tfrecord", report=tmp_path / "report", workers=1)

    page = (tmp_path / "report/report.html").read_text()
    review = json.loads(re.search('id="review">(.*?)</script>', page)[1])
    shown = sorted(record["values"] for record in review["records"])
    expected = [[["size", "1, 2"]], [["size", "big"], ["note", "new"]], [["size", ""]]]
    assert shown == sorted(expected * 2)
