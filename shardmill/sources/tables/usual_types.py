"""--like: a column keeps the type that it had, whatever today's cells look like."""

import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.config.tables import Declared
from shardmill.sources.tables import columns
from shardmill.sources.tables.columns import ColumnProfile, dates
from shardmill.sources.tables.columns.traits import Trait
from shardmill.sources.tables.rows import Column

_SAMPLE = 50


def usual_type(
    name: str, options: ConvertOptions, profile: ColumnProfile | None
) -> Declared | None:
    """None where the cells give that type anyway, since SQL then sees dates and booleans as such.

    A survey has no profile yet, and needs to know only whether to split cells into lists.
    """
    usual = (options.usual_columns or {}).get(name)
    if usual is None or usual.is_list:
        return usual
    if profile is None:
        return None
    inferred = columns.choose_type(name, profile, None, options.table).kind
    if usual.kind == "int" and (inferred == "date" or Trait.MOMENT in profile.typed_as):
        usual = Declared("date")
    return None if inferred == usual.kind else usual


def note_dates(name: str, column: Column, profile: ColumnProfile, options: ConvertOptions) -> None:
    """A manifest doesn't tell dates from whole numbers, and one bad cell mustn't decide that."""
    is_int = (options.usual_columns or {}).get(name) == Declared("int")
    if is_int and options.date_format and pa.types.is_string(column.values.type):
        cells = columns.cell_texts(column, options.table).drop_null()[:_SAMPLE]
        if dates.formatted_moments(cells, options.date_format).seconds.null_count * 2 < len(cells):
            profile.typed_as.add(Trait.MOMENT)
