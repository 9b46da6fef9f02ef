"""A data set's classes, splits and features, for a training script."""

import warnings

from shardmill import storage
from shardmill.readers.inferred import infer_features
from shardmill.readers.shares import count_records
from shardmill.result import DatasetInfo
from shardmill.shards.described import stated_labels
from shardmill.shards.dicts import split_names, whole_split
from shardmill.shards.locate import find_dataset
from shardmill.shards.model import Location
from shardmill.validation.roles import roles_in


def dataset_info(location: Location, scan: bool) -> DatasetInfo:
    dataset = whole_split(find_dataset(location), None)
    for warning in dataset.warnings:
        warnings.warn(warning, stacklevel=3)
    if dataset.manifest:
        schema = dataset.manifest.schema
        labels = schema.labels
    else:
        schema = infer_features(dataset, None, (), scan)[0]
        labels = schema.labels or stated_labels(dataset.described, roles_in(dataset).label)
    splits = dict.fromkeys(split_names(dataset), 0)
    counts = storage.overlapped(dataset.location, count_records, dataset.shards)
    for shard, count in zip(dataset.shards, counts, strict=True):
        splits[shard.split] += count
    features = {name: feature.to_json() for name, feature in schema.features.items()}
    return DatasetInfo(list(labels), splits, features)
