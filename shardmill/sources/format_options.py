"""Refusing options that don't apply to a source's format."""

from shardmill.config.convert import ConvertOptions, registry
from shardmill.config.formats import Format
from shardmill.config.option import flag_for
from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.sources.groups import check_rule
from shardmill.sql.query import Query
from shardmill.steps.layouts import choose_layout


def options_not_taken(format: Format, options: ConvertOptions) -> list[str]:
    given = options.given("tables")
    given += [option for option in options.given("arrays") if option != "array_encoding"]
    given += [] if options.image_column and not options.audio_column else options.given("images")
    given += [] if options.audio_column else options.given("audio")
    given += options.given("video")
    given += [n for n in ("label_from", "instance_masks", "masks") if getattr(options, n)]
    if options.image_root and not (options.image_column and format.takes_option("image_column")):
        given.append("image_root")
    return [n for n in (*given, *options.format_options) if not format.takes_option(n)]


def check_options_apply(name: str, options: ConvertOptions) -> None:
    """An option that would do nothing shows that the user expects something else."""
    format = registry().formats[name]
    unused = options_not_taken(format, options)
    if "image_root" in unused and not options.image_column:
        raise UsageError("--image-root needs --image-column, COCO, CVAT or a box CSV.")
    if options.by_class and format.is_annotated:
        raise UsageError(
            f"{options.by_class} needs one class for each image, and an annotated image can have "
            "many. Leave it out."
        )
    may_have_boxes = name == "table" and options.image_column and not options.audio_column
    if options.box_format and not may_have_boxes:
        raise UsageError("--box-format needs a table and --image-column.")
    has_classes = options.label_column or may_have_boxes
    if options.classes and format.takes_option("label_column") and not has_classes:
        raise UsageError("--classes needs --label-column.")
    layout = choose_layout(options.layout, format.layouts, format.noun or f"of the format {name}")
    if layout != "default" and options.image_encoding == "raw" and not options.features:
        raise UsageError(
            f"The layout {layout} holds encoded images. To store raw pixels, name the features "
            "in a config."
        )
    if unused and options.audio_column and format.takes_option("audio_column"):
        raise UsageError(f"{listed(map(flag_for, unused))} can't be used with --audio-column.")
    if unused:
        refusal = f"{listed(map(flag_for, unused))} can't be used with the format {name}."
        raise UsageError(f"{refusal} {format.hint}".rstrip())
    Query.parse(options.derive, options.where)
    if format.is_annotated:
        check_rule(options.group_by)
