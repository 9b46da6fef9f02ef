"""The media step: a batch that names files becomes batches that hold what they are stored as.

Until this step, a record's file is its field `image`, whichever kind of media it is.
"""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import xxhash

from shardmill.media.base import Codec, Stored
from shardmill.media.files import prepare_files
from shardmill.messages import as_text
from shardmill.records import binary
from shardmill.records.batch import Batch
from shardmill.records.schema import IMAGE_DATA, IMAGE_FILE, Feature, Schema
from shardmill.shards.step_columns import WIRE_TYPES
from shardmill.steps import versions
from shardmill.steps.cache import Prepared, remember
from shardmill.workers import suspects

# Topics of a batch's notes.
REUSED = ("reused", "")
MAY_PASS = ("rejected for a cause that may pass", "")

_PATHS_PER_CALL, _CONTENTS_PER_CALL = 4096, 256


class MediaStep(ABC):
    @property
    @abstractmethod
    def fingerprint(self) -> object: ...

    @abstractmethod
    def prepare(self, files: Sequence[str | bytes]) -> Sequence[Prepared]:
        """In a helper: the first of the files, and as many more as fit in a few MB."""

    @abstractmethod
    def restore(self, data: bytes, details: list[Any]) -> tuple[Any, str]:
        """What `prepare` gave, from an earlier run's value and cache entry."""

    @abstractmethod
    def with_values(self, batch: Batch, values: list[Any], digests: list[str]) -> Batch:
        """For a batch of one record or more, whose files were all sound."""

    def keys_of(self, names: Iterable[bytes]) -> list[bytes]:
        """A cache entry made with other settings or versions has another key, so is never found.

        A name is a file's path below the source, or for one inside a table, its hash.
        """
        salt = xxhash.xxh3_128_digest(versions.fingerprint(self.fingerprint))
        return [xxhash.xxh3_128_digest(salt + name) for name in names]

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        kind = batch.schema.features.get("image")
        if kind not in (IMAGE_FILE, IMAGE_DATA) or not len(batch):
            yield batch
            return
        most = _PATHS_PER_CALL if kind == IMAGE_FILE else _CONTENTS_PER_CALL
        done, at_once = 0, most
        while done < len(batch):
            files = batch.fields["image"][done : done + at_once].to_pylist()
            prepared = self.prepare(list(map(os.fsdecode, files)) if kind == IMAGE_FILE else files)
            yield self.fill(batch.piece(done, len(prepared)), prepared)
            done += len(prepared)
            # Files that were fetched ahead and didn't fit in the answer must be fetched again.
            at_once = min(len(prepared) + 1, most)

    def fill(self, batch: Batch, prepared: Sequence[Prepared]) -> Batch:
        """`prepared` comes from a helper, or from an earlier run."""
        batch = self._with_cache_entries(batch, prepared)
        problems = {row: (p[0], p[1]) for row, p in enumerate(prepared) if isinstance(p[0], str)}
        if "path" in batch.fields and batch.origin["line"].null_count == 0:  # Name the file too.
            paths = batch.fields["path"].to_pylist()
            problems = {r: (p[0], f"{as_text(paths[r])}: {p[1]}") for r, p in problems.items()}
        batch = batch.reject(problems, for_image=True)
        if not (sound := [item for item in prepared if not isinstance(item[0], str)]):
            return batch
        return self.with_values(batch, [item[0] for item in sound], [item[1] for item in sound])

    def _with_cache_entries(self, batch: Batch, prepared: Sequence[Prepared]) -> Batch:
        if batch.schema.features["image"] == IMAGE_DATA:
            names = [item[2] if len(item) == 3 else b"" for item in prepared]
        else:
            names = batch.fields.get("path", batch.fields["image"]).to_pylist()
        stamps = batch.origin["stamp"].fill_null(0).to_pylist()
        cache_entries = list(map(remember, self.keys_of(names), stamps, prepared))
        notes = batch.notes + Counter({MAY_PASS: cache_entries.count(b"")})
        return replace(batch.with_origin(cache_entry=cache_entries), notes=notes)


@dataclass(frozen=True)
class CodecStep(MediaStep):
    codec: Codec
    versions: tuple[str, ...]  # Of its libraries.

    @property
    def fingerprint(self) -> object:
        return self.codec, self.versions

    def prepare(self, files: Sequence[str | bytes]) -> Sequence[Prepared]:
        unnamed = f"A {self.codec.noun} in a table"
        return suspects.call_on_files(
            prepare_files, files, lambda _: (self.codec,), unnamed=unnamed
        )

    def schema_after(self, schema: Schema) -> Schema:
        """All but the shapes, which only the files can tell."""
        kept = {name: feature for name, feature in schema.features.items() if name != "image"}
        added = {name: feature for name, (feature, _) in self.codec.fields([]).items()}
        return replace(schema, features=kept | added)

    def restore(self, data: bytes, details: list[Any]) -> tuple[Any, str]:
        return Stored(data, *details), ""

    def with_values(self, batch: Batch, values: list[Any], digests: list[str]) -> Batch:
        fields = self.codec.fields(values)
        columns = {name: (f, _column(f, cells)) for name, (f, cells) in fields.items()}
        batch = batch.without(["image"]).with_fields(columns)
        return replace(batch, notes=batch.notes + self.codec.notes(values))


def _column(feature: Feature, cells: list[Any]) -> pa.Array:
    kind = pa.large_string() if feature.encoding == "text" else WIRE_TYPES[feature.type]
    kind = pa.large_list(kind) if feature.is_list else kind
    kind = pa.large_list(kind) if feature.has_steps else kind
    return binary.from_values(cells) if kind == pa.large_binary() else pa.array(cells, kind)
