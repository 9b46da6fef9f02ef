"""Hashes of what a listing shows. They add up, in any order, to one for the whole source."""

from collections.abc import Iterable

import xxhash

from shardmill import storage
from shardmill.records.batch import Batch
from shardmill.storage.tree import File


def of_value(value: object) -> int:
    return xxhash.xxh3_128_intdigest(ascii(value).encode())


def of_files(files: Iterable[File]) -> int:
    return sum(of_value((file.key, file.kind, file.stamp)) for file in files)


def of_path(path: str) -> int:
    folder, _, name = path.rpartition("/")
    return of_value(storage.describe(folder, name))


def of_named_images(batch: Batch) -> int:
    """For the images that a table's rows name, which its listing doesn't show."""
    places = [batch.origin["position"], batch.origin["stamp"], batch.fields.get("path")]
    rows = zip(*(column.to_pylist() for column in places if column is not None), strict=True)
    return sum(map(of_value, rows)) + sum(map(of_value, map(str, batch.rejections)))
