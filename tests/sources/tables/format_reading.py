"""Reads a table file into plain values, with no pipeline."""

import pickle
from types import SimpleNamespace

from shardmill.config.tables import TableSettings
from shardmill.sources.tables import formats


def read_file(path, **given):
    settings = TableSettings(**given)
    pieces = pickle.loads(pickle.dumps(list(formats.pieces(str(path), settings))))
    parts = [rows for piece in pieces for rows in formats.read(str(path), piece, settings)]
    records = []
    for rows in parts:
        columns = {name: column.values.to_pylist() for name, column in rows.columns.items()}
        records += [
            {name: cells[i] for name, cells in columns.items() if cells[i] is not None}
            for i in range(len(rows))
        ]
    return SimpleNamespace(
        pieces=pieces,
        parts=parts,
        records=records,
        lines=[line for rows in parts for line in rows.lines.tolist()],
        bad=[(row.line, row.reason) for rows in parts for row in rows.bad],
        warnings=[warning for rows in parts for warning in rows.warnings],
    )
