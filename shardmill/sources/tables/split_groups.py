"""What decides each row's split. Never a class id, which a new class could change."""

import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.errors import Problems, UsageError
from shardmill.records.batch import Batch
from shardmill.records.examples import serialize
from shardmill.records.schema import IMAGE_FILE
from shardmill.sources.groups import group_of
from shardmill.sources.tables.image_column import Home, ImageFinder
from shardmill.sources.tables.rows import Rows
from shardmill.sources.tables.table_columns import texts_of


def by_cells(
    rows: Rows,
    fields: dict[str, pa.Array],
    batch: Batch,
    home: Home,
    images: ImageFinder | None,
    options: ConvertOptions,
) -> list[bytes]:
    values: list[bytes] = serialize(fields, len(rows)).to_pylist()
    # All the rows of one image stay together, so that it can't leak between splits.
    if column := options.group_by or options.image_column:
        cells = texts_of(rows, column, options)
        is_path = batch.schema.features.get("image") == IMAGE_FILE
        if images and is_path and not options.group_by:
            cells = images.distinct(cells, batch.fields["path"], home)
        keys = cells.cast(pa.large_binary()).to_pylist()
        return [key or value for key, value in zip(keys, values, strict=True)]
    return values


def by_path(batch: Batch, problems: Problems, options: ConvertOptions) -> list[bytes]:
    rule = options.group_by or ""
    if batch.schema.features.get("image") != IMAGE_FILE:
        raise UsageError(
            f"--group-by: there is no column {rule!r}, and images that a table holds have no "
            "path to match. Name a column."
        )
    paths = batch.fields["path"].cast(pa.large_binary()).to_pylist()
    splits = batch.origin["split"].to_pylist()
    return [
        group_of(path or b"", rule, splits[row] == "train" and row not in problems)
        for row, path in enumerate(paths)
    ]
