"""The manual's two pipelines, with inputs for them. Every runner must give the same records."""

import datetime as dt
import json
import sys
from decimal import Decimal

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.options.pipeline_options import PipelineOptions

from shardmill.transforms import BuildExamples, ReadSource, ResizeImages, WriteShards


def photos_to_tfrecord(pipeline, photos, output):
    (
        pipeline
        | ReadSource(photos)
        | beam.Filter(lambda record: record["class_name"] != "other")
        | ResizeImages(224, fit="crop")
        | BuildExamples()
        | beam.io.WriteToTFRecord(f"{output}/train")
    )


def parquet_to_shards(pipeline, table, output, rejects):
    good, bad = pipeline | beam.io.ReadFromParquet(str(table)) | BuildExamples().with_rejects()
    good | WriteShards(output)
    bad | beam.Map(lambda r: json.dumps(r, default=str)) | beam.io.WriteToText(str(rejects))


def save_sales(path, with_bad_row=False):
    """The bad row's count doesn't fit in an Example's int64."""
    rows, start = range(20), dt.datetime(1969, 12, 25, 1, 2, 3)
    moments = [start + dt.timedelta(days=n, milliseconds=250 * n) for n in rows]
    columns = {
        "id": list(rows),
        "at": pa.array(moments, pa.timestamp("ms")),
        "zoned": pa.array(moments, pa.timestamp("us", "Asia/Tokyo")),
        "day": [moment.date() for moment in moments],
        "time": [moment.time() for moment in moments],
        "wait": [moment - start for moment in moments],
        "price": pa.array([Decimal(n) / 4 if n != 3 else None for n in rows], pa.decimal128(9, 2)),
        "whole": pa.array([Decimal(2**60 + n) for n in rows], pa.decimal128(38, 0)),
        "paid": [n % 2 == 0 for n in rows],
        "lines": [[{"sku": "a", "cost": Decimal("1.10")}] * (n % 3) for n in rows],
        "count": pa.array([2**63 if with_bad_row and n == 7 else n for n in rows], pa.uint64()),
    }
    pq.write_table(pa.table(columns), path)
    return path


if __name__ == "__main__":  # NAME COUNT PATH… BEAM_FLAG…
    name, count, *words = sys.argv[1:]
    with beam.Pipeline(options=PipelineOptions(words[int(count) :])) as pipeline:
        globals()[name](pipeline, *words[: int(count)])
