"""Tables: their file formats, their column types, and their rows as records."""

from shardmill.config.convert import options_in
from shardmill.config.formats import Format
from shardmill.sources.tables.formats import format_of

FORMAT = Format(
    "table",
    f"{__name__}.source:Table",
    rank=2,
    is_named=lambda name: format_of(name) is not None,
    takes=options_in("tables"),
    hint="A table's images need --image-column. Its audio needs --audio-column.",
)
