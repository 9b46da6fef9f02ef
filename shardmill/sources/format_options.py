"""Which options can be used with which format."""

from shardmill.config.convert import BOX_FORMATS, ConvertOptions
from shardmill.config.option import flag_for
from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.steps.layouts import layout_of

ANNOTATED = (*BOX_FORMATS, "masks")
_CSV_DIALECT = ("encoding", "delimiter", "decimal", "header", "worksheet")


def check_options_apply(name: str, options: ConvertOptions) -> None:
    """An option that would do nothing shows that the user expects something else."""
    unused = [] if name == "table" else options.given("tables")
    if name == "box-csv":
        unused = [option for option in unused if option not in _CSV_DIALECT]
    if name != "arrays":
        unused += [option for option in options.given("arrays") if option != "array_encoding"]
    if name not in ("images", *ANNOTATED) and not options.image_column:
        unused += options.given("images")
    if name in ("table", *ANNOTATED) and options.label_from:
        unused.append("label_from")
    if options.instance_masks and name != "coco":
        unused.append("instance_masks")
    if options.masks and name != "masks":
        unused.append("masks")
    if options.image_root and not (options.image_column or name in ("coco", "box-csv")):
        raise UsageError("--image-root needs --image-column, a COCO file or a box CSV.")
    if options.stratify and name in ANNOTATED:
        raise UsageError(
            "--stratify needs one class for each image, and an annotated image can have many. "
            "Leave it out."
        )
    if name == "table" and options.classes and not options.label_column:
        raise UsageError("--classes needs --label-column.")
    layout = layout_of(name, options.layout)
    if layout != "default" and options.image_encoding == "raw" and not options.features:
        raise UsageError(
            f"The layout {layout} holds encoded images. To store raw pixels, name the features "
            "in a config."
        )
    if unused:
        hint = " A table's images need --image-column." if name == "table" else ""
        raise UsageError(
            f"{listed(map(flag_for, unused))} can't be used with the format {name}.{hint}"
        )
