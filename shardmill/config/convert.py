"""The options of `convert`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from shardmill.config import formats, reshaping_values, table_values, values
from shardmill.config.function import UserFunction, user_function
from shardmill.config.option import Option, declared_options, flag_for, option
from shardmill.config.run import RunOptions
from shardmill.config.tables import Declared, Gaps, TableSettings
from shardmill.config.validate import finding_codes
from shardmill.config.values import Allowance
from shardmill.errors import UsageError
from shardmill.imaging.settings import Color, Encoding, Fit, ImageSettings, Size
from shardmill.messages import redacted

LAYOUTS = ("default", "imagenet", "object-detection", "deeplab")
CONTAINERS = ("tfrecord", "arrayrecord", "webdataset", "parquet")
SPLIT_OPTIONS = ("splits", "split_seed", "group_by", "stratify")

# A table's audio files are found as its images are, so each of these sets the image's option too.
_FOR_AUDIO = {"image_column": "audio_column", "image_root": "audio_root"}


# fmt: off
@dataclass(frozen=True)
class ConvertOptions(RunOptions):
    format: str | None = option(None, values.text, "source", "(default: detected)", "NAME")
    query: str | None = option(
        None, values.text, "source", "read this from a SQLite file or a postgresql:// URL", "SQL")
    from_: Mapping[str, str] | None = option(
        None, values.split_paths, "source",
        "one more split, from another place", "SPLIT=PATH", "repeated")
    include: tuple[str, ...] = option(
        (), values.texts, "source", "read only the files that match", "GLOB", "repeated")
    exclude: tuple[str, ...] = option(
        (), values.texts, "source", "skip the files that match", "GLOB", "repeated")
    image_root: str | None = option(
        None, values.text, "source",
        "where the images of a table, a box CSV, COCO or CVAT are (default: beside the file)",
        "FOLDER")

    label_from: str | None = option(
        None, values.label_rule, "labels",
        "folder, parent, none, or a regular expression with one group, on the path "
        "(default: the first folder below the split)", "RULE")
    classes: str | None = option(
        None, values.text, "labels",
        "a class a line, or a label_map.pbtxt; fixes the ids (default: sorted names)", "FILE")

    resize: Size | None = option(
        None, values.image_size, "images", "224, or WIDTHxHEIGHT", "SIZE")
    fit: Fit = option(
        "stretch", values.choice(*get_args(Fit)), "images",
        "stretch (default), crop, pad, within or shorter-side", "HOW")
    image_encoding: Encoding = option(
        "auto", values.choice(*get_args(Encoding)), "images",
        "auto (default: the file's bytes where nothing must change), jpeg, png, raw or original",
        "HOW")
    quality: int = option(
        90, values.whole_number(1, 100), "images", "JPEG quality (default: 90)", "N")
    color: Color = option(
        "rgb", values.choice(*get_args(Color)), "images", "rgb (default), gray or keep", "HOW")

    sample_rate: int | None = option(
        None, values.whole_number(1_000, 768_000), "audio",
        "resample to this, such as 16000 (default: the files' own, which must agree)", "HZ")

    fps: float | None = option(
        None, values.frame_rate, "video", "frames for each second (default: every frame)", "N")
    max_frames: int | None = option(
        None, values.whole_number(1), "video", "keep each clip's first frames, up to this", "N")

    column: Mapping[str, Declared] | None = option(
        None, table_values.column_types, "tables",
        "int, float, float64, text, bytes, date, list[…], list[list[…]] or skip "
        "(default: from the whole input)",
        "NAME:TYPE", "repeated")
    label_column: str | None = option(
        None, table_values.name, "tables", "class names, class ids or a regression target", "NAME")
    split_column: str | None = option(
        None, table_values.name, "tables", "names each row's split", "NAME")
    image_column: str | None = option(
        None, table_values.name, "tables", "names each row's image, to store beside it", "NAME")
    audio_column: str | None = option(
        None, table_values.name, "tables", "names or holds each row's audio file", "NAME")
    audio_root: str | None = option(
        None, values.text, "tables", "where those files are (default: beside the table)", "FOLDER")
    sequence_by: str | None = option(
        None, table_values.name, "tables",
        "one SequenceExample for each group of rows with the same value here", "COLUMN")
    order_by: str | None = option(
        None, table_values.name, "tables",
        "orders each sequence's steps (default: the source's order)", "COLUMN")
    download: str | None = option(
        None, values.addresses, "tables",
        "fetch the http(s) URLs in --image-column; private allows private addresses too",
        "private", "optional")
    encoding: str | None = option(
        None, table_values.encoding, "tables", "such as cp1252 or gbk (default: detected)", "NAME")
    delimiter: str | None = option(
        None, table_values.delimiter, "tables", "a character, or tab (default: detected)", "CHAR")
    decimal: Literal[".", ","] | None = option(
        None, table_values.decimal_mark, "tables", ". or , (default: detected)", "MARK")
    date_format: str | None = option(
        None, table_values.date_format, "tables", "such as %d/%m/%Y, for date columns", "FORMAT")
    header: int | Literal["none"] | None = option(
        None, table_values.header_line, "tables",
        "the header's line, from 1, or none (default: detected)", "N")
    worksheet: str | None = option(
        None, table_values.name, "tables",
        "which sheet of an xlsx file, or which array of a JSON object", "NAME")
    list_separator: str | None = option(
        None, table_values.separator, "tables",
        "what divides a list column's cells, or several labels", "TEXT")
    list_gaps: Gaps | None = option(
        None, values.choice(*get_args(Gaps)), "tables",
        "for a list's absent items: fill with NaN, -1 or empty text, reject the row, or close up",
        "HOW")
    missing: tuple[str, ...] = option(
        (), table_values.missing_words, "tables", "a cell that means no value", "TEXT", "repeated")

    records: Literal["rows", "files"] | None = option(
        None, values.choice("rows", "files"), "arrays",
        "a record for each of the rows or the files (default: a file's rows, a folder's files)",
        "WHAT")
    array_encoding: Literal["tensor", "raw", "list"] = option(
        "tensor", values.choice("tensor", "raw", "list"), "arrays",
        "tensor (default), raw or list", "HOW")

    instance_masks: bool = option(
        False, values.switch, "annotations", "store a mask for each box", flag="switch")
    box_format: Literal["xywh", "xyxy", "cxcywh"] | None = option(
        None, values.choice("xywh", "xyxy", "cxcywh"), "annotations",
        "of a table's objects.bbox: xywh (default), xyxy or cxcywh", "HOW")
    masks: str | None = option(
        None, values.text, "annotations", "pair each image with a mask of class ids", "FOLDER")
    color_map: str | None = option(
        None, values.text, "annotations", "gives the ids of colour masks", "FILE")

    add: tuple[str, ...] = option(
        (), values.texts, "reshaping",
        "one more source, in any format; classes and splits join by name", "PATH", "repeated")
    fixes: tuple[str, ...] = option(
        (), values.texts, "reshaping",
        "drop, relabel or move the records that it names, as in validate's fixes.csv",
        "FILE", "repeated")
    rename_class: Mapping[str, str] | None = option(
        None, reshaping_values.renamings, "reshaping",
        "several names may become one", "OLD=NEW", "repeated")
    keep_classes: tuple[str, ...] = option(
        (), reshaping_values.class_names, "reshaping",
        "leave out the records, boxes or mask ids of all other classes", "A,B", "repeated")
    drop_classes: tuple[str, ...] = option(
        (), reshaping_values.class_names, "reshaping",
        "leave out those of these classes", "A,B", "repeated")
    min_box: float | None = option(
        None, reshaping_values.pixels, "reshaping",
        "drop a box with a shorter side than this, in the stored image", "PIXELS")
    derive: Mapping[str, str] | None = option(
        None, reshaping_values.derivations, "reshaping",
        "add or replace a column, by a SQL expression", "NAME=EXPR", "repeated")
    where: str | None = option(
        None, values.text, "reshaping", "keep the records for which this SQL is true", "EXPR")
    sample: Allowance | None = option(
        None, reshaping_values.sample_size, "reshaping",
        "a seeded sample of each split, such as 1% or 500", "SIZE")
    max_per_class: int | None = option(
        None, values.whole_number(1), "reshaping", "cap each class of the training split", "N")
    map: UserFunction | None = option(
        None, user_function, "reshaping",
        "your function, which takes a record and gives a record, a list or None", "FILE.py:NAME")
    dedupe: bool = option(
        False, values.switch, "reshaping",
        "keep one of each set of copies, and none where their labels differ", flag="switch")

    splits: Mapping[str, float] | None = option(
        None, values.ratios, "splits",
        "such as train=0.8,val=0.2 (default: the source's own, else all train)", "SHARES")
    split_seed: int = option(
        0, values.whole_number(0), "splits", "another seed gives other splits (default: 0)", "N")
    group_by: str | None = option(
        None, values.text, "splits",
        "a column, or a regular expression on the path: a group stays in one split", "KEY")
    stratify: bool = option(
        False, values.switch, "splits", "meet the shares within every class", flag="switch")

    shards: int | Mapping[str, int] | None = option(
        None, values.shard_counts, "shards",
        "shards per split: N, or train=64,val=8 (default: from --shard-size)", "N")
    shard_size: int = option(
        128_000_000, values.byte_count, "shards", "the size to aim at (default: 128MB)", "SIZE")
    container: str = option(
        "tfrecord", values.choice(*CONTAINERS), "shards",
        "tfrecord (default), arrayrecord, webdataset or parquet", "NAME")
    compression: str = option(
        "none", values.choice("none", "gzip"), "shards", "none (default) or gzip", "HOW")
    seed: int = option(
        0, values.whole_number(0), "shards", "of the shuffle and of a sample (default: 0)", "N")
    shuffle: bool = option(
        True, values.switch, "shards", "keep the source's order", flag="negated")
    layout: str = option(
        "default", values.choice(*LAYOUTS), "shards",
        "the features' names: imagenet, object-detection or deeplab (default: the source's own)",
        "NAME")
    features: Mapping[str, str] | None = option(
        None, values.feature_names, "shards", "stored name → field", flag="none")

    like: str | None = option(
        None, values.text, "safety",
        "take types, shapes, class ids and split settings from an earlier output", "DATASET")
    max_rejects: Allowance = option(
        Allowance(10, 0.01), values.allowance, "safety",
        "a share or a count; above it nothing is published (default: 1%, and at least 10)", "N")
    max_drop: Allowance = option(
        Allowance(share=0.1), values.allowance, "safety",
        "how many of its records a rerun may lose (default: 10%)", "N")
    validate: bool = option(
        False, values.switch, "safety", "publish only if validation passes", flag="switch")
    schema: str | None = option(
        None, values.text, "safety", "for --validate: a schema.pbtxt, ours or TFDV's", "FILE")
    baseline: str | None = option(
        None, values.text, "safety", "for --validate: a report, to measure drift from", "DIR")
    ignore_drift: tuple[str, ...] = option(
        (), values.texts, "safety", "for --baseline: a feature that may drift", "NAME", "repeated")
    fail_on: frozenset[str] | None = option(
        None, finding_codes, "safety",
        "for --validate: fail on these too: warning, or findings' codes", "CODE,…", "repeated")
    overwrite: bool = option(
        False, values.switch, "safety",
        "start afresh, forgetting OUTPUT's class ids and splits", flag="switch")
    dry_run: bool = option(
        False, values.switch, "safety",
        "show what would be converted, and write nothing", flag="switch")
    # fmt: on

    # The values of the options that formats add.
    format_options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # The column types of --like's data set. None until its manifest has been read.
    usual_columns: Mapping[str, Declared] | None = field(default=None, hash=False)
    # The shapes of its arrays.
    usual_shapes: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def added_options(cls) -> dict[str, Option]:
        """What depends on the formats that are installed."""
        found, chosen = registry(), declared_options(cls)["format"]
        text = f"{', '.join(found.choices)} {chosen.help}"
        return {"format": replace(chosen, parse=found.choose, help=text), **found.options}

    def __post_init__(self) -> None:
        for image, audio in _FOR_AUDIO.items():
            if value := getattr(self, audio):
                if getattr(self, image) not in (None, value):
                    raise UsageError(f"Pass {flag_for(image)} or {flag_for(audio)}, not both.")
                object.__setattr__(self, image, value)
        if self.like and self.usual_columns is None:  # It may yet give what these need.
            return
        for wrong, message in (
            (self.stratify and not self.splits, "--stratify needs --splits."),
            (self.group_by and not self.splits, "--group-by needs --splits."),
            (self.download and not self.image_column, "--download needs --image-column."),
            (self.audio_root and not self.audio_column, "--audio-root needs --audio-column."),
            (self.order_by and not self.sequence_by, "--order-by needs --sequence-by."),
            (
                self.sequence_by and (self.image_column or self.audio_column),
                "--sequence-by can't be used with --image-column or --audio-column. Leave that out "
                "to store the column as it is.",
            ),
            (
                self.sequence_by and self.container == "webdataset",
                "--container webdataset can't hold the SequenceExamples that --sequence-by "
                "makes. Use tfrecord, arrayrecord or parquet.",
            ),
            (self.color_map and not self.masks, "--color-map needs --masks."),
            (self.schema and not self.validate, "--schema needs --validate."),
            (self.baseline and not self.validate, "--baseline needs --validate."),
            (self.ignore_drift and not self.baseline, "--ignore-drift needs --baseline."),
            (self.fail_on is not None and not self.validate, "--fail-on needs --validate."),
            (self.fit != "stretch" and not self.resize, f"--fit {self.fit} needs --resize."),
            (
                self.compression != "none" and self.container != "tfrecord",
                f"--compression is for TFRecords. It can't be used with {self.container}.",
            ),
            (
                self.image_encoding == "original" and (self.resize or self.color == "gray"),
                "--image-encoding original keeps each file's bytes, so it can't be used with "
                "--resize or --color gray.",
            ),
        ):
            if wrong:
                raise UsageError(message)

    @property
    def images(self) -> ImageSettings:
        return ImageSettings(self.resize, self.fit, self.image_encoding, self.quality, self.color)

    @property
    def table(self) -> TableSettings:
        return TableSettings(**{name: getattr(self, name) for name in vars(TableSettings())})

    @property
    def by_class(self) -> str | None:
        """The flag, if any, that needs each record's class."""
        return "--stratify" if self.stratify else "--max-per-class" if self.max_per_class else None

    def given(self, group: str) -> list[str]:
        """The options of a group that aren't at their defaults."""
        return [name for name in options_in(group) if self._is_given(name)]

    def recorded(self) -> dict[str, Any]:
        """The options that shape the data, as a config would give them. Holds no credential."""
        found = {
            name.rstrip("_"): getattr(self, name)
            for name, declared in declared_options(ConvertOptions).items()
            if declared.group not in ("safety", "running") and self._is_given(name)
        }
        found |= sorted(self.format_options.items())
        return {name: _as_json(value) for name, value in found.items()}

    def _is_given(self, name: str) -> bool:
        if name in _FOR_AUDIO and getattr(self, _FOR_AUDIO[name]):
            return False
        return bool(getattr(self, name) != getattr(ConvertOptions, name))


def options_in(*groups: str) -> tuple[str, ...]:
    return tuple(n for n, o in declared_options(ConvertOptions).items() if o.group in groups)


def registry() -> formats.Registry:
    return formats.discover(frozenset(declared_options(ConvertOptions)))


def _as_json(value: Any) -> Any:
    if isinstance(value, Size):
        return f"{value.width}x{value.height}"
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_as_json(item) for item in value]
    return value if isinstance(value, int | float | None) else redacted(str(value))
