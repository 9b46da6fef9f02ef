"""A built record's split, group and place in the order, in a pipeline of one's own."""

import re
from dataclasses import replace

import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.elements.examples import serialized_again
from shardmill.elements.history import History
from shardmill.errors import DataError, UsageError, did_you_mean
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, values_of, warned
from shardmill.records.examples import is_list, serialize
from shardmill.records.hashing import hash_each
from shardmill.records.schema import BYTES, FLOAT, TEXT
from shardmill.sources.groups import check_rule, group_of
from shardmill.sources.tables.image_column import OWN_FIELDS


def split_named(value: object) -> str | None:
    return (
        value.lower() if isinstance(value, str) and re.fullmatch(r"\w+", value, re.ASCII) else None
    )


def placed(batch: Batch, history: History, destination: Destination) -> Batch:
    if not len(batch):
        return batch
    options = destination.options
    if history.reader == "shards" and destination.continues:
        batch = _typed_as_before(batch, destination)
    assert batch.examples is not None
    examples = batch.examples.to_pylist()
    if batch.origin["identity"].null_count:
        keys = _paths(batch, examples) if history.splits_by_path else examples
        batch = batch.with_origin(identity=hash_each(keys))
    if not options.shuffle and batch.origin["position"].null_count:
        raise UsageError("shuffle=False keeps ReadSource's order, which your own steps don't.")
    batch, problems = _with_splits(batch, history, destination)
    is_grouped = (
        history.splits_by_path and history.has_images and not batch.origin["group"].null_count
    )
    if options.splits and (options.group_by or not is_grouped):
        batch = batch.with_origin(group=hash_each(_groups(batch, examples, history, options)))
    if options.stratify and not options.label_column:
        batch = _with_classes(batch)
    if problems:
        return serialized_again(batch.reject(problems))
    return batch


def _typed_as_before(batch: Batch, destination: Destination) -> Batch:
    """A copy that was first written with plain bytes or floats for these stays so on a rerun."""
    assert destination.continues
    changed = {}
    for name, now in batch.schema.features.items():
        before = destination.continues.schema.features.get(name, now)
        plain = replace(before, optional=False)
        if now.encoding == "image" and plain == BYTES:
            changed[name] = plain, batch.fields[name]
        elif now.encoding == "float64" and plain == FLOAT:
            numbers = values_of(batch, name).cast(pa.binary(8)).view(pa.float64())
            changed[name] = plain, numbers.cast(pa.float32())
    return serialized_again(batch.with_fields(changed)) if changed else batch


def _with_splits(
    batch: Batch, history: History, destination: Destination
) -> tuple[Batch, dict[int, tuple[str, str]]]:
    options, before = destination.options, destination.continues
    if column := options.split_column:
        cells = _texts(batch, column).to_pylist()
        names = list(map(split_named, cells))
        problems = {
            row: (
                "no_split",
                f"{column} is {cell!r}, and a split's name has only letters, digits and _",
            )
            for row, (cell, name) in enumerate(zip(cells, names, strict=True))
            if name is None
        }
        return batch.with_origin(split=names), problems
    if history.reader == "source":
        if taken := (_splits(batch) - {"train"}) & set(options.splits or ()):
            raise UsageError(
                f"The records already have the split {min(taken)}, and splits= only divides train. "
                "Leave it out, or give the new split another name."
            )
        return batch, {}
    stored = batch.schema.features.get("split")
    is_stored = stored is not None and replace(stored, optional=False) == TEXT
    if is_stored and not options.splits:
        cells = values_of(batch, "split").to_pylist()
        if any(cell is not None and not split_named(cell) for cell in cells):
            batch = warned(batch, "A record whose `split` is no split's name goes to train.")
        batch = batch.with_origin(split=[split_named(cell) or "train" for cell in cells])
    if _splits(batch) == {"train"}:
        return batch, {}
    if options.splits:
        warning = (
            "splits= divides the records of all the splits that were read, which mixes them. "
            "To divide only one, pass its name to ReadShards."
        )
    elif (
        before
        and [*before.splits] == ["train"]
        and (not is_stored or "split" in before.schema.features)
    ):
        warning = (
            f"{destination.folder} has all its records in train, so they stay there. To store each "
            "in its own split, pass overwrite=True."
        )
    else:
        return batch, {}
    return warned(batch, warning).with_origin(split="train"), {}


def _groups(
    batch: Batch, examples: list[bytes], history: History, options: ConvertOptions
) -> list[bytes]:
    """What decides each record's split: the same as in `convert`, where there is a source."""
    rule, features = options.group_by, batch.schema.features
    if rule and rule not in features and batch.schema.name_of("path"):
        check_rule(rule)
        rows = zip(_paths(batch, examples), batch.origin["split"].to_pylist(), strict=True)
        return [group_of(path, rule, split == "train") for path, split in rows]
    if rule and rule not in features and rule != history.options.label_column:
        raise UsageError(
            f"group_by: there is no feature {rule!r}.{did_you_mean(rule, features)} If only some "
            "records have it, name its type in BuildExamples' schema."
        )
    keys = _paths(batch, examples) if history.splits_by_path else examples
    source = history.options
    if source.label_column or source.image_column:
        batch = _as_table(batch, source)
        keys = serialize(batch.fields, len(batch)).to_pylist()
    if column := rule or source.image_column:
        cells = _texts(batch, column).cast(pa.large_binary()).to_pylist()
        return [cell or key for cell, key in zip(cells, keys, strict=True)]
    return keys


def _as_table(batch: Batch, source: ConvertOptions) -> Batch:
    """With the columns that the row had before it was given a label and an image."""
    features = batch.schema.features
    names = {name: name for name in features}
    if source.image_column:
        made = OWN_FIELDS[media := "audio" if source.audio_column else "image"]
        names = {name: name for name in features if name not in made}
        own = "path" if "path" in features else media
        names |= {source.image_column: own} if source.image_column in made else {}
    if source.label_column:
        names = {
            name: field for name, field in names.items() if name not in ("label", "class_name")
        }
        names[source.label_column] = "class_name" if "class_name" in features else "label"
    kept = {
        n: (features[field], batch.fields[field]) for n, field in names.items() if field in features
    }
    return replace(batch, fields={}, schema=replace(batch.schema, features={})).with_fields(kept)


def _with_classes(batch: Batch) -> Batch:
    if batch.origin["class_name"].null_count < len(batch):
        return batch
    name = batch.schema.name_of("class_name") or batch.schema.name_of("label")
    if name is None and "train" in _splits(batch):
        raise UsageError("stratify needs a `class_name` or a `label`, or else label_column.")
    return batch.with_origin(class_name=_texts(batch, name))


def refuse_lost_splits(batch: Batch) -> None:
    if others := _splits(batch) - {"train"}:
        raise DataError(
            f"A step between BuildExamples and WriteShards sees only bytes, which don't say that a "
            f"record is in {min(others)}. Move that step before BuildExamples."
        )


def _splits(batch: Batch) -> set[str]:
    return set(batch.origin["split"].unique().to_pylist())


def _paths(batch: Batch, examples: list[bytes]) -> list[bytes]:
    paths = batch.fields.get(batch.schema.name_of("path") or "", pa.nulls(len(batch)))
    found = (p[0] if isinstance(p, list) and p else p for p in paths.to_pylist())
    return [
        (path.encode() if isinstance(path, str) else path) or example
        for path, example in zip(found, examples, strict=True)
    ]


def _texts(batch: Batch, name: str | None) -> pa.Array:
    values = values_of(batch, name)
    if is_list(values.type):
        raise UsageError(f"{name!r} holds lists, so it can't name a split, a group or a class.")
    return as_texts(values)
