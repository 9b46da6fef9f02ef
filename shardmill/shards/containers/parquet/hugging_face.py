"""What Hugging Face's datasets library reads: a note in a file's metadata, and the data card."""

import functools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import yaml

from shardmill.messages import counted
from shardmill.records.examples import is_list
from shardmill.records.schema import Labels, Schema
from shardmill.shards import names
from shardmill.shards.containers.parquet.values import IMAGE, column_types
from shardmill.shards.manifest import Manifest

NOTE = b"huggingface"
_DTYPES = {"halffloat": "float16", "float": "float32", "double": "float64"}
_CLASSES_SHOWN = 100


def class_names(note: bytes) -> Mapping[str, tuple[str, ...]]:
    """Each ClassLabel's names, by its column's flat name."""
    return _noted(note, "ClassLabel")


def image_columns(note: bytes) -> Collection[str]:
    return _noted(note, "Image")


@functools.lru_cache(maxsize=8)
def _noted(note: bytes, kind: str) -> Mapping[str, tuple[str, ...]]:
    try:
        return dict(_features("", json.loads(note)["info"]["features"], kind))
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}  # The note describes no features.


def _features(name: str, feature: Any, kind: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        for item in feature:
            yield from _features(name, item, kind)
    elif isinstance(feature, dict) and not isinstance(feature.get("_type"), str):
        for key, inner in feature.items():
            yield from _features(f"{name}/{key}" if name else key, inner, kind)
    elif isinstance(feature, dict) and feature["_type"] == kind:
        yield name, tuple(map(str, feature.get("names") or ()))
    elif isinstance(feature, dict):  # A Sequence, a List or a LargeList.
        yield from _features(name, feature.get("feature"), kind)


def note_for(schema: Schema) -> str:
    ids = [schema.name_of(field) for field in ("label", "box_label")] if schema.labels else []

    def described(kind: pa.DataType, holds_ids: bool) -> dict[str, Any]:
        if is_list(kind):  # Releases before 4.0 know no List, and later ones still read this.
            return {"feature": described(kind.value_type, holds_ids), "_type": "Sequence"}
        if kind == IMAGE:
            return {"_type": "Image"}
        if holds_ids and kind == pa.int64():
            return {"names": _without_gaps(schema.labels), "_type": "ClassLabel"}
        return {"dtype": _DTYPES.get(str(kind), str(kind)), "_type": "Value"}

    features = {name: described(kind, name in ids) for name, kind in column_types(schema).items()}
    features |= {name: {"_type": "Audio"} for name in _audio_in(schema)}
    return json.dumps({"info": {"features": features}})


def _audio_in(schema: Schema) -> list[str]:
    return [name for name, feature in schema.features.items() if feature.encoding == "audio"]


def with_gaps(class_names: Iterable[str]) -> Labels:
    return tuple(None if re.fullmatch(r"<unused \d+>_*", name) else name for name in class_names)


def _without_gaps(labels: Labels) -> list[str]:
    """A ClassLabel has a name of its own for each id from 0."""
    found, taken = [], set(labels)
    for number, name in enumerate(labels):
        filler = f"<unused {number}>"
        while filler in taken:
            filler += "_"
        found.append(filler if name is None else name)
    return found


def data_card(manifest: Manifest) -> bytes:
    splits = {name: split.records for name, split in manifest.splits.items()}
    files = [
        {"split": name, "path": f"{names.DATA}/{name}-*.parquet"}
        for name, records in splits.items()
        if records  # datasets refuses an empty split.
    ]
    header = {"configs": [{"config_name": "default", "data_files": files}]}
    classes = [(n, name) for n, name in enumerate(manifest.schema.labels) if name is not None]
    types = {name: _type_name(kind) for name, kind in column_types(manifest.schema).items()}
    types |= dict.fromkeys(_audio_in(manifest.schema), "audio")
    lines = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n",
        "# Data set\n",
        f"{counted(manifest.records, 'record')} in Parquet files, written by shardmill. "
        "`datasets.load_dataset` opens this folder.",
        *_table(("Split", "Records"), [(name, f"{count:,}") for name, count in splits.items()]),
        *_table(("Column", "Type"), list(types.items())),
        *_table(("Id", "Class"), classes[:_CLASSES_SHOWN]),
    ]
    if len(classes) > _CLASSES_SHOWN:
        lines.append(f"\n`{names.MANIFEST}` lists all {len(classes):,} classes.")
    return "".join(f"{line}\n" for line in lines).encode("utf-8", "backslashreplace")


def _type_name(kind: pa.DataType) -> str:
    if is_list(kind):
        return f"list of {_type_name(kind.value_type)}"
    return "image" if kind == IMAGE else _DTYPES.get(str(kind), str(kind))


def _table(heads: tuple[str, str], rows: list[tuple[Any, str]]) -> Iterator[str]:
    if rows:
        yield f"\n| {' | '.join(heads)} |\n|---|---|"
    for row in rows:
        yield f"| {' | '.join(_as_markdown(str(cell)) for cell in row)} |"


def _as_markdown(text: str) -> str:
    """Neither markup, nor a link, nor the end of a cell or a line."""
    marks = r"[^\w ,/-]|(?<![^\W_])_|_(?![^\W_])"  # Within a word, `_` marks nothing.
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", text)
