"""Excel workbooks. openpyxl is slow to import, so that waits until one is read."""

from collections.abc import Iterator

from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import TableFormat
from shardmill.sources.tables.rows import Rows

_SAVE_AS = "Save it as .xlsx or CSV."


def pieces(path: str, settings: TableSettings) -> Iterator[str | None]:
    """A sheet is compressed, so it is one piece."""
    from shardmill.sources.tables.formats.xlsx import workbook

    yield workbook.choose_sheet(path, settings.worksheet)


def read(path: str, piece: str | None, settings: TableSettings) -> Iterator[Rows]:
    from shardmill.sources.tables.formats.xlsx import sheet

    if piece is not None:
        yield from sheet.read(path, piece, settings)


FORMAT = TableFormat(
    "xlsx",
    {".xlsx": "xlsx", ".xlsm": "xlsx", ".xls": "xls", ".ods": "ods"},
    rb"PK\x03\x04",
    pieces,
    read,
    refused={
        rb"\xd0\xcf\x11\xe0": f"this is an .xls workbook, or one with a password. {_SAVE_AS}",
        rb"PK\x03\x04.{26}mimetype.{0,40}opendocument": f"OpenDocument isn't read. {_SAVE_AS}",
    },
    refused_extensions={name: f"{name} files aren't read. {_SAVE_AS}" for name in (".xls", ".ods")},
)
