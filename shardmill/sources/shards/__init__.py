"""Existing shards as a source, with a format for each container."""

from shardmill.config.formats import Format
from shardmill.shards.names import TITLES

_HINT = (
    "Leave it out, even with --map. To resize the images in shards or change them otherwise, "
    "use --map with a function that does so itself."
)
_AS_TABLE = " To read Parquet as a table, pass --format table."

FORMATS = [
    Format(
        name,
        f"{__name__}.source:{title}",
        rank=9,
        has_strays=True,
        takes=("label_from",),
        hint=_HINT + _AS_TABLE * (name == "parquet"),
    )
    for name, title in TITLES.items()
]
