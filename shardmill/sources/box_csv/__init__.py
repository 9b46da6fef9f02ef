"""Tables with a box on each row."""

from shardmill.sources.annotated import box_format

_DIALECT = ("encoding", "delimiter", "decimal", "header", "worksheet")

FORMAT = box_format("box-csv", f"{__name__}.source:BoxCsv", 7, "image_root", *_DIALECT)
