"""Existing shards as a source, with a format for each container."""

from shardmill.config.formats import Format
from shardmill.shards.names import TITLES

_HINT = "Shards are copied as they are. To resize their images or change them otherwise, use --map."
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
