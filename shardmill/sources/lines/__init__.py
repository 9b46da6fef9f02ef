"""Text with a record on each line. It is never detected, since a .txt may be anything."""

from shardmill.config.formats import Format

FORMAT = Format(
    "lines",
    f"{__name__}.source:TextLines",
    takes=("encoding", "column", "missing", "label_column", "split_column"),
)
