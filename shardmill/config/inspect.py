"""The options of `inspect`."""

from dataclasses import dataclass

from shardmill.config import values
from shardmill.config.option import option
from shardmill.errors import UsageError

_MOST_ON_A_SHEET = 400


# fmt: off
@dataclass(frozen=True)
class InspectOptions:
    split: str | None = option(
        None, values.text, "records", "look at this split only", "NAME")
    limit: int | None = option(
        None, values.whole_number(0), "records",
        "records from each split (default: print 3, draw 24, extract all)", "N")
    index: int | None = option(
        None, values.whole_number(0), "records",
        "take record N of a split, counting from 0, or with --limit, start there", "N")
    sheet: str | None = option(
        None, values.text, "images", "draw a contact sheet, with labels", "FILE.png")
    extract: str | None = option(
        None, values.text, "images", "write images or clips out, under their source paths", "DIR")
    # fmt: on

    def __post_init__(self) -> None:
        if self.sheet and not self.sheet.lower().endswith(".png"):
            raise UsageError(f"--sheet writes a PNG, so {self.sheet} must end in .png.")
        if self.sheet and self.limit is not None and not 1 <= self.limit <= _MOST_ON_A_SHEET:
            raise UsageError(f"--sheet takes a --limit from 1 to {_MOST_ON_A_SHEET}.")
