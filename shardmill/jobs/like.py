"""--like: a call's options, completed from an earlier data set's manifest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shardmill import messages, storage
from shardmill.config.call import ConvertCall, plain_path
from shardmill.config.convert import SPLIT_OPTIONS, ConvertOptions, options_in
from shardmill.config.option import flag_for, parse_options
from shardmill.config.tables import Declared, Kind
from shardmill.errors import UsageError
from shardmill.output.like import Like
from shardmill.records.schema import Feature, Schema
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, read_manifest
from shardmill.sources.tables.image_column import OWN_FIELDS

_OF_ARRAYS = (*options_in("images", "audio"), "array_encoding")
_OF_FEATURES = (
    *("layout", "features", "label_column", "label_from", "image_column", "split_column"),
    *("records", "instance_masks", "sequence_by", "order_by", "audio_column"),
)
_OF_CELLS = ("column", "date_format", "decimal", "list_separator", "list_gaps", "missing")
_OF_VALUES = (*_OF_CELLS, "box_format", *options_in("video"))
_OF_FILES = ("container", "compression")
# Listed by name, so that a manifest can never have us run code or SQL, or open a path.
_INHERITED = (*SPLIT_OPTIONS, *_OF_ARRAYS, *_OF_FEATURES, *_OF_VALUES, *_OF_FILES)
_KINDS: Mapping[str, Kind] = {
    "int64": "int",
    "float": "float",
    "float64": "float64",
    "text": "text",
    "bytes": "bytes",
}


def follow(call: ConvertCall) -> tuple[ConvertCall, Like]:
    folder = plain_path(call.options.like or "")
    manifest = _read(folder)
    recorded = {name: manifest.options[name] for name in _INHERITED if name in manifest.options}
    path = storage.join(folder, names.MANIFEST)
    earlier = parse_options(ConvertOptions, recorded, lambda name: f"{path}: options.{name}")

    def before(name: str) -> Any:
        return earlier.get(name, getattr(ConvertOptions, name))

    given = {name: getattr(call.options, name) for name in _INHERITED if name in call.given}
    changed = {name for name, value in given.items() if value != before(name)}
    for name in (name for name in SPLIT_OPTIONS if name in changed):
        raise UsageError(
            f"--like {folder} was made with {name}={before(name)!r}, and {name}={given[name]!r} "
            f"would put the same records in other splits. Leave out {flag_for(name)}, or --like."
        )
    # Equal shares in another order would cut elsewhere, so the earlier ones stand.
    values = earlier | {name: given[name] for name in changed}
    if "container" in changed and "compression" not in given:  # Only TFRecords have one.
        values.pop("compression", None)
    columns, own = before("column") or {}, given.get("column") or {}
    retyped = {name for name, kind in own.items() if columns.get(name) != kind}
    values["column"] = {**columns, **own} or None
    options = replace(call.options, **values)

    is_mapped = bool(options.map or manifest.options.get("map"))
    usual = {} if is_mapped else _column_types(manifest.schema, earlier)
    # A column that was declared before may be absent now. SQL gives a derived one its type.
    usual = {n: kind for n, kind in {**usual, **columns}.items() if n not in (options.derive or ())}
    arrays = {} if is_mapped else manifest.schema.features
    shapes = {f.field or name: f.shape for name, f in arrays.items() if f.is_array}
    try:
        options = replace(options, usual_columns=usual, usual_shapes=shapes)
    except UsageError as error:
        raise UsageError(f"{error} The other options are those of --like {folder}.") from None

    if overruled := sorted(changed - {"column", *_OF_FILES}):
        flags = messages.listed(map(flag_for, overruled))
        messages.warn(f"{folder} was made with another {flags}, so its records may differ.")
    unused = [n for n in options_in("reshaping") if n in manifest.options and n not in call.given]
    if unused:
        flags = messages.listed(map(flag_for, unused))
        messages.warn(f"{folder} was made with {flags}, which --like doesn't repeat.")
    expected = _expected(manifest, options, changed, retyped)
    return replace(call, options=options), Like(folder, manifest, expected)


def _read(folder: str) -> Manifest:
    place = storage.resolve(folder)
    manifest = read_manifest(place) if storage.is_folder(place) else None
    if manifest is None:
        raise UsageError(
            f"--like {folder}: there is no data set there. Name the OUTPUT of an earlier convert."
        )
    return manifest


def _column_types(schema: Schema, earlier: Mapping[str, Any]) -> dict[str, Declared]:
    """The types of a table's columns, to judge by the features that they became."""
    fields = {feature.field or name: feature for name, feature in schema.features.items()}
    if label := earlier.get("label_column"):
        ids, class_names = fields.pop("label", None), fields.pop("class_name", None)
        if feature := class_names or ids:
            fields[label] = feature
    for media, own in OWN_FIELDS.items():
        for name in own if earlier.get(f"{media}_column") else ():
            fields.pop(name, None)
    is_by_row = not earlier.get("sequence_by")  # Otherwise a cell is one step.
    return {
        name: Declared(_KINDS[feature.describe()], feature.is_list, feature.has_steps and is_by_row)
        for name, feature in fields.items()
        if feature.describe() in _KINDS and not feature.is_array
    }


def _expected(
    manifest: Manifest, options: ConvertOptions, changed: set[str], retyped: set[str]
) -> Schema:
    if options.label_column in retyped:
        retyped = retyped | {"label", "class_name"}

    def is_kept(name: str, feature: Feature) -> bool:
        field = feature.field or name
        if any(field == column or field.startswith(f"{column}/") for column in retyped):
            return False
        return changed.isdisjoint(_OF_ARRAYS) or not (feature.is_array or field.endswith("/shape"))

    schema = manifest.schema
    is_comparable = changed.isdisjoint(_OF_FEATURES) and (
        bool(options.map) == bool(manifest.options.get("map"))
    )
    features = {n: f for n, f in schema.features.items() if is_comparable and is_kept(n, f)}
    return Schema(features, schema.labels)
