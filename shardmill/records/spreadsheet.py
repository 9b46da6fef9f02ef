"""Text that must come back from a spreadsheet as it went in."""

import re

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE_WORD = rf"[ap]m?|(?:{_MONTHS}|mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}}"
_SIGNS = r"=+\-@'#\s"
_TRUTH = "true|false|wahr|falsch|vrai|faux|verdadero|falso"
_REINTERPRETED = re.compile(
    rf"[{_SIGNS}\uff1d\uff0b\uff0d\uff20]"  # A formula or an error, also in full-width signs.
    rf"|(?:{_TRUTH})\s*\Z"
    # A number, an amount, a time or a date: digits, with no words but those that they may hold.
    rf"|(?=\D*\d)(?:[\W\d]|(?<=\d)[etz](?![a-z])|(?<![a-z])(?:{_DATE_WORD})(?![a-z]))*+\Z",
    re.IGNORECASE,
)
# All that `to_cell` changes, and more, in a form that Arrow can look for in a whole column.
MAY_CHANGE = rf"(?i)[^ -~]|^(?:[{_SIGNS}]|{_TRUTH}|(?:[\W\detz]|{_DATE_WORD})*$)"
# A carriage return would come back as a line feed, so its symbol stands in for it.
_RETURNS = re.compile("[\r␍␛]")


def to_cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run, or take for a number or a date."""
    if _RETURNS.search(text):
        text = re.sub("[␍␛]", r"␛\g<0>", text).replace("\r", "␍")
    return f"'{text}" if _REINTERPRETED.match(text) else text


def from_cell(cell: str) -> str:
    """The reverse. Some spreadsheets take the apostrophe off, so a name's own one is left."""
    text = cell[1:] if cell.startswith("'") and _REINTERPRETED.match(cell[1:]) else cell
    return re.sub("␛([␍␛])|␍", lambda found: found[1] or "\r", text)
