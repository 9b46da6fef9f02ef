"""IDX files as a table of images and labels."""

import io
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from PIL import Image

from shardmill.config.convert import ConvertOptions
from shardmill.config.option import flag_for
from shardmill.errors import UsageError
from shardmill.records.arrays import Array
from shardmill.sources import digests
from shardmill.sources.base import Unit
from shardmill.sources.idx.pairs import QMNIST_COLUMNS, Pair, find_pairs
from shardmill.sources.labels import Numbering
from shardmill.sources.tables.formats.batches import BATCH_BYTES, BATCH_ROWS
from shardmill.sources.tables.rows import Column, Rows
from shardmill.sources.tables.source import Table
from shardmill.storage.tree import File, Tree


@dataclass
class Idx(Table):
    pairs: Mapping[str, Pair] = field(default_factory=dict, kw_only=True)  # By the images' key.

    @classmethod
    def complete(cls, tree: Tree, options: ConvertOptions) -> ConvertOptions:
        pairs = _pairs(tree).values()
        if not pairs:
            raise UsageError(f"{tree.roots['']} has no file named like train-images-idx3-ubyte.")
        has_images = all(map(_holds_pictures, pairs))
        if not has_images and (given := options.given("images")):
            raise UsageError(f"{flag_for(given[0])} needs images, and these IDX files hold arrays.")
        has_labels = any(pair.labels for pair in pairs)
        return replace(
            options,
            image_column=options.image_column or ("image" if has_images else None),
            label_column=options.label_column or ("label" if has_labels else None),
        )

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> Table:
        source = super().open(tree, options, numbering)
        assert isinstance(source, Idx)
        source.pairs = _pairs(tree)
        return source

    def _holds_images(self) -> bool:
        return True

    def describe(self) -> str:
        return "idx; EMNIST's images are transposed" if any(map(_is_emnist, self.pairs)) else "idx"

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        labels = {file.key for pair in self.pairs.values() for file in pair.files[1:]}
        return super().cut(file for file in files if file.key not in labels)

    def digest_beside_units(self) -> int:
        labels = (file for pair in self.pairs.values() for file in pair.files[1:])
        return super().digest_beside_units() + digests.of_files(labels)

    def _is_named(self, file: File) -> bool:
        return file.key in self.pairs

    def _split_of(self, file: File) -> str | None:
        top = file.key.partition("/")[0]
        return top if top in self.tree.roots else self.pairs[file.key].split

    def _pieces(self, file: File) -> Iterator[range]:
        """gzip can't be entered midway. Labels are small enough to pass over again."""
        pair = self.pairs[file.key]
        rows = range(pair.images.shape[0])
        step = max(len(rows), 1) if pair.images.is_gzip else _at_once(pair)
        return (rows[start : start + step] for start in rows[::step] or [0])

    def _rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file in unit.files:
            pair, first = self.pairs[file.key], unit.piece.start + 1
            streams = (f.read(unit.piece, _at_once(pair)) for f in (pair.images, pair.labels) if f)
            for values, *labels in itertools.zip_longest(*streams):
                cells, arrays = dict[str, pa.Array](), {}
                for each in labels:
                    columns = map(pa.array, each.reshape(len(each), -1).T)
                    cells.update(zip(QMNIST_COLUMNS, columns, strict=False))
                if self.images and _holds_pictures(pair):
                    upright = values.swapaxes(1, 2) if _is_emnist(file.key) else values
                    cells["image"] = pa.array(map(_as_png, upright), pa.binary())
                else:
                    arrays["data"] = [values[row, ...] for row in range(len(values))]
                lines = np.arange(first, first + len(values))
                yield file, Rows({n: Column(c) for n, c in cells.items()}, lines, arrays=arrays)
                first += len(values)


def _pairs(tree: Tree) -> dict[str, Pair]:
    return {pair.files[0].key: pair for root in tree.roots for pair in find_pairs(tree, root)}


def _holds_pictures(pair: Pair) -> bool:
    shape = pair.images.shape
    return pair.images.dtype == "u1" and len(shape) >= 3 and shape[3:] in ((), (1,), (3,))


def _is_emnist(key: str) -> bool:
    """Its files hold each image column by column."""
    return key.rpartition("/")[2].lower().startswith("emnist")


def _at_once(pair: Pair) -> int:
    return min(BATCH_ROWS, max(1, BATCH_BYTES // pair.images.row_bytes))


def _as_png(pixels: Array) -> bytes:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
