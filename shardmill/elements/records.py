"""A source's batches as the dicts that a user's step sees, and those dicts as batches again."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from shardmill.elements import classes, examples
from shardmill.elements.history import History
from shardmill.elements.placing import split_named
from shardmill.elements.plain import plain_dicts, plain_values
from shardmill.errors import DataError
from shardmill.records import wav
from shardmill.records.batch import Batch
from shardmill.records.columns import values_of
from shardmill.records.dicts import Declared, Encoded, Gatherer, as_mapping
from shardmill.records.schema import INT, WORKING, Schema
from shardmill.steps import image_dicts
from shardmill.steps.carried import field_of
from shardmill.steps.layouts import PRESETS, build_in_layout

_MADE_BY_LAYOUTS = ("colorspace", "synset")
_MADE_BY_STEPS = ("channels", "pixels", "format", "sha256", "source_id")


def joined_schema(*schemas: Schema) -> Schema:
    """What is remembered of several sources. Where they differ, the first one's feature stands."""
    features = {name: f for schema in reversed(schemas) for name, f in schema.features.items()}
    return Schema(features, classes.joined(schema.labels for schema in schemas))


def with_real_columns(batch: Batch) -> Batch:
    """A source of shards gives Examples, with columns that only say what is present."""
    return batch if batch.examples is None else examples.with_columns(batch, batch.schema)


def as_dicts(history: History, batch: Batch) -> Iterator[dict[str, Any]]:
    """Image files are read here, so that they aren't where no step looks at the dicts."""
    features = batch.schema.features
    has_lost_splits = set(batch.origin["split"].unique().to_pylist()) - {"train"}
    if "split" in features and has_lost_splits and history.options.split_column != "split":
        raise DataError(
            "The source has splits, and also a column named split, and a dict can't hold both. "
            "Pass split_column='split', or column={'split': 'skip'}."
        )
    if history.has_images:
        for piece in image_dicts.open_images(batch):
            refuse_rejections(piece)
            for box in piece.faulty_boxes():
                logging.getLogger("shardmill").warning("A box was dropped: %s", box)
            yield from image_dicts.to_dicts(piece, plain_values)
        return
    has_labels = batch.schema.labels or history.media != "image"  # A folder lists them only once.
    has_names = "class_name" in features and history.names_classes and has_labels
    names = [name for name in features if not (has_names and name == "label")]
    splits = batch.origin["split"].to_pylist()
    for split, record in zip(splits, plain_dicts(batch, names), strict=True):
        yield {"split": split, **record}


def refuse_rejections(batch: Batch) -> None:
    for rejection in batch.rejections:
        raise DataError(f"{rejection}. To set such records aside, use .with_rejects().")


class RecordGatherer:
    """Collects a user's dicts. `read` is the schema that they were read with."""

    def __init__(self, history: History, declared: Declared, read: Schema) -> None:
        self.size = 0
        self._read = read
        self._has_images = history.has_images and "image" not in declared
        self._skipped = {name for name, feature in declared.items() if feature is None}
        self._takes_split = history.adds_split and (
            "split" not in read.features or history.options.split_column == "split"
        )
        self._stores_split = (
            not history.adds_split or "split" in read.features or "split" in declared
        )
        self._columns = Gatherer(declared, read.features)
        self._images: list[image_dicts.ImageRecord] = []
        self._splits: list[str] = []

    def encode(self, element: Any) -> tuple[str, image_dicts.ImageRecord | None, Encoded]:
        record, split, image = as_mapping(element), "train", None
        if not isinstance(record, Mapping):
            return split, image, self._columns.encode(record)  # Which says what is wrong.
        own, record = record.get("split"), {k: v for k, v in record.items() if k != "split"}
        if self._takes_split and own is not None:
            split = split_named(own) or ""
            if not split:
                raise DataError(
                    f"split is {own!r}, and a split's name has only letters, digits and _."
                )
        if self._has_images:
            kept = {key: value for key, value in record.items() if key not in self._skipped}
            image, record = image_dicts.split_record({**self._with_image(kept), "split": split})
        if self._stores_split:
            record["split"] = own
        return split, image, self._columns.encode(record)

    def _with_image(self, record: dict[str, Any]) -> dict[str, Any]:
        """A layout's name for the image gives way to `image`, so that no old copy stays behind."""
        for name in [n for n in record if field_of(n, self._read.features.get(n)) == "image"]:
            if name != "image" and record.get("image", record[name]) is record[name]:
                record["image"] = record.pop(name)
        return record

    def add(self, encoded: tuple[str, image_dicts.ImageRecord | None, Encoded]) -> None:
        split, image, others = encoded
        before = self._columns.size
        self._columns.add(others)
        self._splits.append(split)
        self._images += [image] if image else []
        self.size += self._columns.size - before + (image.size if image else 0)

    def to_batches(self) -> Iterator[Batch]:
        batch = self._columns.to_batch().with_origin(split=self._splits)
        yield from image_dicts.to_batches(self._images, batch) if self._images else [batch]


def build_with_added_keys(batch: Batch, layout: str, stored: Mapping[str, str] | None) -> Batch:
    """A layout lists what it stores, and so would leave out the keys that a user's step adds."""
    if stored is None and layout in PRESETS:
        features, preset = batch.schema.features, PRESETS[layout]
        stored = {n: f for n, f in preset.items() if f in features or f in _MADE_BY_LAYOUTS}
        others = features.keys() - {*preset.values(), *_MADE_BY_STEPS}
        stored |= {n: n for n in sorted(others) if features[n].encoding != WORKING.encoding}
    return build_in_layout(_with_audio_sizes(batch), layout, stored)


def _with_audio_sizes(batch: Batch) -> Batch:
    """A step that cuts a clip or mixes its channels need not say so."""
    features = batch.schema.features
    if batch.examples is not None or features.get("audio", WORKING).encoding != "audio":
        return batch
    clips = values_of(batch, "audio").to_pylist()
    sizes = [wav.sizes_of(clip) if clip else (None,) * 3 for clip in clips]
    columns = zip(wav.SIZES, zip(*sizes, strict=True), strict=False)
    return batch.with_fields({name: (INT, pa.array(each, pa.int64())) for name, each in columns})
