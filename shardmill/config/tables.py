"""What the user settled about a table. None leaves it to detection. Cheap to import."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["int", "float", "float64", "text", "bytes", "date", "skip"]
Gaps = Literal["fill", "reject", "close"]


@dataclass(frozen=True)
class Declared:
    """A column's type, from `--column NAME:TYPE`."""

    kind: Kind
    is_list: bool = False
    has_steps: bool = False  # Each cell is a list of such lists.

    def __str__(self) -> str:
        depth = self.is_list + self.has_steps
        return f"{'list[' * depth}{self.kind}{']' * depth}"


@dataclass(frozen=True)
class TableSettings:
    encoding: str | None = None
    delimiter: str | None = None
    header: int | Literal["none"] | None = None  # The header's line, counting from 1.
    worksheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    list_separator: str | None = None
    list_gaps: Gaps | None = None
    missing: tuple[str, ...] = ()  # Cells that are absent in every column.
