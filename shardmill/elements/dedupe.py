"""--dedupe: validation's search for copies, on records that are built but not yet staged.

batch ─ set_aside → file ─ fingerprint → places ─ find_drops → flags ─ sort_out → drops ─ resume
"""

import heapq
import itertools
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import storage
from shardmill.elements import parking
from shardmill.elements.parking import Parked
from shardmill.output.destination import Destination
from shardmill.output.reuse import copies
from shardmill.output.tally import Tally
from shardmill.records.batch import THINNED, Batch, rows_by_value
from shardmill.records.ids import names_and_keys
from shardmill.records.schema import Schema
from shardmill.shards.manifest import Manifest, Shard, Split
from shardmill.shards.model import Chunk, Parsed, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.steps.media import REUSED
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates import write_fingerprints
from shardmill.validation.flags import FLAGS, read_flags
from shardmill.validation.roles import SAMPLED_RECORDS, find_roles, plain_bytes
from shardmill.validation.summary import decode_chunk, in_helper

Drops = tuple[str, int, int]  # A file, and where in it one batch's flags start, and their size.

_HEAD_BYTES = 16


@dataclass
class Survey:
    """What validation would learn from the manifest, and from a sample of the records."""

    schema: Schema = field(default_factory=Schema)
    records: int = 0
    bytes: int = 0
    # The lowest identities, with their files and rows. The order of the shards would follow --seed.
    sample: list[tuple[int, str, int]] = field(default_factory=list)

    def merge(self, other: "Survey") -> "Survey":
        self.schema = self.schema.merge(other.schema)
        self.records += other.records
        self.bytes += other.bytes
        self.sample = heapq.nsmallest(SAMPLED_RECORDS, self.sample + other.sample)
        return self


def name_of(parked: Parked) -> str:
    return posixpath.basename(parked.path or "")


def set_aside(batch: Batch, destination: Destination) -> tuple[Parked, Survey]:
    parked = parking.park(_with_heads_only(batch), destination)
    if parked.path is None or batch.examples is None:
        return parked, Survey(batch.schema)
    identities = batch.origin["identity"].to_numpy()
    lowest = np.argsort(identities)[:SAMPLED_RECORDS].tolist()
    sample = [(int(identities[row]), parked.path, row) for row in lowest]
    return parked, Survey(batch.schema, len(batch), batch.examples.nbytes, sample)


def _with_heads_only(batch: Batch) -> Batch:
    """The Examples hold the images. Of the fields, staging asks only which format each has."""
    fields = dict(batch.fields)
    for name, feature in batch.schema.features.items():
        is_image = feature.encoding in ("image", "raw")
        if is_image and name in fields and pa.types.is_large_binary(fields[name].type):
            fields[name] = pc.binary_slice(fields[name], 0, _HEAD_BYTES)
    return replace(batch, fields=fields)


def criteria_for(survey: Survey, destination: Destination) -> Criteria:
    options = destination.options
    everything = {"all": Split((Shard("", survey.records, survey.bytes, ""),))}
    manifest = Manifest(survey.schema, everything, options.compression, 0, options.recorded(), {})
    roles = find_roles(list(_sample(survey)) if plain_bytes(manifest) else [], manifest)
    scratch = storage.join(destination.staging, "dedupe")
    return Criteria(destination.folder, manifest, (), roles, survey.bytes, scratch)


def _sample(survey: Survey) -> Iterator[Parsed]:
    by_file = sorted((path, row) for _, path, row in survey.sample)
    for path, places in itertools.groupby(by_file, key=lambda place: place[0]):
        examples = parking.read(path).column(0)
        yield parse_examples(examples.take([row for _, row in places]))


def fingerprint(parked: Parked, criteria: Criteria) -> Iterator[tuple[int, Any]]:
    """To the search, each split of a batch is a shard, and a record's number is its row."""
    batch = _all_named(parking.fetch(parked), criteria.roles.path)
    for split, rows in rows_by_value(batch.origin["split"]):
        assert parked.path and batch.examples is not None
        shard = ShardFile(
            parked.path, f"{split}/{name_of(parked)}", split, 0, path_feature=criteria.roles.path
        )
        chunk = Chunk(shard, batch.examples.take(rows), rows, rows, (), batch.origin.take(rows))
        if criteria.roles.main:
            yield from in_helper(_fingerprints, chunk, criteria)
        else:
            yield from _fingerprints(chunk, criteria)


def _all_named(batch: Batch, path: str | None) -> Batch:
    """A pipeline's own record may have no source or path. Its hash is the same in every run."""
    names, _ = names_and_keys(batch.origin)
    is_nameless = pc.equal(names, b"")
    if path and path in batch.fields:
        is_nameless = pc.and_(is_nameless, batch.fields[path].is_null())
    if not is_nameless.true_count:
        return batch
    hashes = [b"%016x" % identity for identity in batch.origin["identity"].to_pylist()]
    return batch.with_origin(name=pc.if_else(is_nameless, pa.array(hashes, names.type), names))


def _fingerprints(chunk: Chunk, criteria: Criteria, refused: Any = None) -> list[tuple[int, Any]]:
    return write_fingerprints(decode_chunk(chunk, criteria, refused), criteria, named=True)


def sort_out(path: str, destination: Destination) -> Iterator[tuple[str, Drops]]:
    """A file of flags, by batch. They stay in a file, since nearly every record may have one."""
    (flags,) = read_flags([path])
    names = pc.replace_substring_regex(flags["shard"], ".*/", "")
    pieces = {name: flags.take(rows).serialize() for name, rows in rows_by_value(names)}
    storage.write(target := destination.fresh_path("drops"), map(bytes, pieces.values()))
    start = 0
    for name, piece in pieces.items():
        yield name, (target, start, piece.size)
        start += piece.size


def resume(
    parked: Parked, drops: Iterable[Drops], destination: Destination
) -> tuple[Batch, str | None]:
    """The batch without its copies, and the file that keeps their images for a rerun."""
    batch = parking.fetch(parked)
    pieces = [pa.ipc.read_record_batch(pa.py_buffer(storage.read(*at)), FLAGS) for at in drops]
    if not pieces:
        return batch, None
    flags = pa.Table.from_batches(pieces)
    is_copy = np.zeros(len(batch), bool)
    is_copy[flags["record"].to_numpy()] = True
    gone = batch.keep(is_copy, "")
    notes = batch.notes + Counter(_had_copies(gone))
    notes[REUSED] = max(notes[REUSED] - len(gone), 0)
    listed = zip(*(flags[name].to_pylist() for name in ("id", "value", "twin_id")), strict=True)
    kept = replace(batch, notes=+notes).keep(~is_copy, "dedupe").with_left_out("dedupe", listed)
    return kept, copies.stage(gone, destination)


def _had_copies(gone: Batch) -> Iterator[tuple[str, str]]:
    for name, split in Tally().add(gone).splits.items():
        yield THINNED["split"], name
        yield from ((THINNED["class"], each) for each in split.classes)
