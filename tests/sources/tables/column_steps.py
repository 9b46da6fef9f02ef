"""The three steps that a column goes through, on values given in a test."""

import struct
from functools import reduce
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from shardmill.config.table_values import column_type
from shardmill.config.tables import TableSettings
from shardmill.sources.tables.columns import (
    ColumnProfile,
    choose_type,
    convert_column,
    profile_column,
    shared_warnings,
)
from shardmill.sources.tables.rows import Column


def cells(texts, delimiter=","):
    return Column(pa.array(texts, pa.string()), is_untyped=True, delimiter=delimiter)


def survey(pieces, declared=None, settings=None):
    """A profile for each piece. The first row is on line 2."""
    profiles, line = [], 2
    for piece in pieces:
        lines = np.arange(line, line + len(piece.values))
        profiles.append(
            profile_column(piece, lines, "t.csv", declared, settings or TableSettings())
        )
        line += len(lines)
    return profiles


def stored(*pieces, declared=None, **settings):
    settings, declared = TableSettings(**settings), declared and column_type(declared)
    profile = reduce(ColumnProfile.merge, survey(pieces, declared, settings))
    chosen = choose_type("x", profile, declared, settings)
    values, problems = [], {}
    for piece in pieces:
        array, found = convert_column("x", piece, chosen, settings)
        array.validate(full=True)
        problems |= {row + len(values): message for row, (_, message) in found.items()}
        values += array.to_pylist()
    if chosen.kind == "float64":
        values = unpacked(values)
    return SimpleNamespace(
        type=f"list[{chosen.kind}]" if chosen.is_list else chosen.kind,
        values=values,
        problems=problems,
        warnings=" ".join([*chosen.warnings, *shared_warnings({"x": chosen}, settings)]),
    )


def unpacked(value):
    if isinstance(value, list):
        return [unpacked(item) for item in value]
    return value and struct.unpack("<d", value)[0]
