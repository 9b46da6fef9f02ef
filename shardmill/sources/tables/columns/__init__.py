"""A table's columns: surveyed piece by piece, given one type each, and converted to it."""

from shardmill.sources.tables.columns.choice import ColumnType, choose_type, shared_warnings
from shardmill.sources.tables.columns.convert import cell_texts, convert_column
from shardmill.sources.tables.columns.from_arrow import columns_from_arrow
from shardmill.sources.tables.columns.from_python import column_from_values, columns_from_records
from shardmill.sources.tables.columns.profile import ColumnProfile, profile_column

__all__ = [
    "ColumnProfile",
    "ColumnType",
    "cell_texts",
    "choose_type",
    "column_from_values",
    "columns_from_arrow",
    "columns_from_records",
    "convert_column",
    "profile_column",
    "shared_warnings",
]
