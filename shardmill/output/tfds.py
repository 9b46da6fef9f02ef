"""The files with which TensorFlow Datasets opens the folder."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from shardmill.output.label_map import BOX_LABEL
from shardmill.output.tfds_features import describe_feature, describe_optional, features_dict
from shardmill.records.schema import Labels
from shardmill.shards import names
from shardmill.shards.manifest import Manifest


def tfds_files(manifest: Manifest, formats: Mapping[str, Collection[str]]) -> dict[str, bytes]:
    """By name. `formats` are those found in each feature that holds encoded images."""
    # TFDS reads no compressed shard, and takes the split name `all` to mean every split.
    if manifest.compression != "none" or "all" in manifest.splits:
        return {}
    # It parses Examples only, and would pass over the feature lists.
    if manifest.container not in ("tfrecord", "arrayrecord") or manifest.schema.feature_lists:
        return {}
    schema, files, features = manifest.schema, {}, {}
    lacking = {name for split in manifest.splits.values() for name in split.lacks}
    class_list = _class_list(schema.labels)
    for name, feature in schema.features.items():
        classes = 0
        if class_list and (file := _label_file(name, manifest)):
            files[file], classes = class_list, len(schema.labels)
        is_sequence = feature.is_list or feature.optional or name in lacking
        features[name] = describe_feature(feature, is_sequence, classes, formats.get(name, ()))
        if manifest.container == "arrayrecord" and is_sequence:  # A record may lack a list too.
            features[name] = describe_optional(feature)
    files[names.TFDS_FEATURES] = _to_json(features_dict(features))
    files[names.TFDS_INFO] = _to_json(_dataset_info(manifest))
    return files


def _dataset_info(manifest: Manifest) -> dict[str, Any]:
    info: dict[str, Any] = {
        "name": "shardmill",  # Not the folder's, which may be renamed.
        "version": "1.0.0",
        "fileFormat": names.EXTENSIONS[manifest.container],
        "splits": [
            {
                "name": name,
                "numBytes": str(sum(shard.bytes for shard in split.shards)),
                "shardLengths": [str(shard.records) for shard in split.shards],
                "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
            }
            for name, split in manifest.splits.items()
        ],
    }
    pair = [manifest.schema.name_of(field) for field in ("image", "label")]
    if all(pair):
        info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": name} for name in pair]}}
    return info


def _class_list(labels: Labels) -> bytes:
    """A name a line, with no gaps. Empty where TFDS would read other names back."""
    lines = [f"<unused {number}>" if name is None else name for number, name in enumerate(labels)]
    survives = all(line and line == line.strip() for line in lines)
    text = "".join(f"{line}\n" for line in lines)
    if not survives or "\r" in text or not text.count("\n") == len(set(lines)) == len(lines):
        return b""
    return text.encode("utf-8", "backslashreplace")


def _label_file(name: str, manifest: Manifest) -> str | None:
    """None unless the feature holds class ids, and its name suits a file."""
    feature, file = manifest.schema.features[name], names.labels_of(name)
    holds_ids = name in (manifest.schema.name_of("label"), BOX_LABEL)
    if not holds_ids or feature.type != "int64" or feature.is_array:
        return None
    looks_like_shard = file.startswith(tuple(f"{split}-" for split in manifest.splits))
    return file if re.fullmatch(names.SIDE_FILE_PATTERN, file) and not looks_like_shard else None


def _to_json(content: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(content, indent=2)}\n".encode()
