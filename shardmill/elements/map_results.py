"""A worker's side of --map: each record's results, from an earlier run or from a helper."""

import contextlib
import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardmill import storage
from shardmill.elements.map_call import RAISED, Answer, Problem, Task, map_rows, reworded
from shardmill.elements.records import with_real_columns
from shardmill.errors import DataError, SurroundingsError
from shardmill.messages import as_text
from shardmill.output.reuse.results import CHILD, INDEXED, KEY, Index, Results
from shardmill.records.annotations import BOXES, MASK
from shardmill.records.batch import ADDED, FILTERED, SOURCE_SIZES, Batch
from shardmill.records.columns import as_texts, leaves_of, values_of
from shardmill.records.examples import serialize
from shardmill.records.hashing import Hashes, reseed
from shardmill.records.schema import IMAGE_FILE, WORKING, Labels, Schema
from shardmill.steps import versions
from shardmill.steps.media import MAY_PASS, REUSED
from shardmill.workers import helpers

CRASHED = "map_crashed"
_ROWS_PER_CALL = 4096


@dataclass(frozen=True)
class Mapped:
    """Some records' results, with their origins."""

    results: Results
    rest: Batch  # No records: only the rejections, notes and dropped boxes.
    given: set[str] = field(default_factory=set)  # The classes that the function was shown.
    shows_ids: bool = False  # Whether it was shown a `label`.


def map_batch(
    batch: Batch, task: Task, labels: Labels, index: Index, allowed: int
) -> Iterator[Mapped]:
    """`labels` are the source's. `allowed` is how many rejects the whole run may have."""
    yield Mapped(Results(), replace(batch.piece(0, 0).without(batch.fields), examples=None))
    if not len(batch):
        return
    batch = _as_shown(with_real_columns(batch), labels)
    given, shows_ids = _class_names(batch), bool(batch.schema.name_of("label"))
    for mapped in _results(batch, task, index, allowed):
        yield replace(mapped, given=given, shows_ids=shows_ids)


def _results(batch: Batch, task: Task, index: Index, allowed: int) -> Iterator[Mapped]:
    keys = _keys(batch, task)
    rows = {key: row for row, key in enumerate(keys.tolist())}
    for results in index.recall(keys):
        mapped = _placed(batch, [rows.pop(key) for key in results.keys], results)
        mapped.rest.notes[REUSED] = sum(map(len, results.batches))
        yield mapped
    waiting, crashes = list(rows.values()), 0
    at_once = most = INDEXED if task.settings or task.opener else _ROWS_PER_CALL
    while waiting:
        answer = _answer(task, batch.take(waiting[:at_once]))
        if answer is None:
            at_once = (min(at_once, len(waiting)) + 1) // 2
            continue
        done, waiting = waiting[: answer.done], waiting[answer.done :]
        at_once = min(2 * answer.done, most)
        mapped = _answered(batch, done, keys[done], answer)
        crashed = [each for each in mapped.rest.rejections if each.reason == CRASHED]
        if (crashes := crashes + len(crashed)) > allowed + 1:  # Each costs seconds.
            raise DataError(
                f"More records crash --map than --max-rejects allows. For example, {crashed[0]}."
            )
        yield mapped


def _as_shown(batch: Batch, labels: Labels) -> Batch:
    """Without ids that follow from names, since the function may change those."""
    features = batch.schema.features
    lists = {name: replace(f.step, has_steps=True) for name, f in features.items() if f.step}
    batch = Batch(batch.origin, batch.fields, Schema({**features, **lists}))
    if not {"label", "class_name"} <= features.keys():
        return batch
    ids, names = (leaves_of(values_of(batch, name)) for name in ("label", "class_name"))
    with contextlib.suppress(pa.ArrowException):  # A column of the user's own may hold anything.
        ids = ids.cast(pa.int64())
        if labels and pa.array(labels, pa.string()).take(ids).equals(as_texts(names)):
            return batch.without(["label"])
    return batch.with_origin(class_name=None)


def _class_names(batch: Batch) -> set[str]:
    columns = [as_texts(leaves_of(values_of(batch, "class_name")))]
    if BOXES in batch.fields:
        columns.append(batch.fields[BOXES].flatten().field("box_class_name"))
    return {name for column in columns for name in column.unique().drop_null().to_pylist()}


def _keys(batch: Batch, task: Task) -> Hashes:
    """A hash of all that decides a record's results. An image file is known by its stamp."""
    features, fields = batch.schema.features, dict(batch.fields)
    steps = [step.fingerprint for step in task.annotation_steps]
    steps += [task.opener.fingerprint] if task.opener else []
    salt = [versions.READER_VERSION, task.function.fingerprint, task.settings, steps]
    seed = xxhash.xxh3_64_intdigest(versions.fingerprint([salt, sorted(features.items())]))
    if features.get("image") == IMAGE_FILE:
        del fields["image"]
    beside = [batch.origin[name].to_pylist() for name in ("source", "split", "stamp")]
    for name in [name for name in fields if features[name].encoding == WORKING.encoding]:
        beside.append(cells := fields.pop(name).to_pylist())
        for box in (box for boxes in cells for box in boxes) if name == BOXES else ():
            box.pop("box_label", None)  # A new class may move it.
        if name == MASK:
            paths = [os.fsdecode(mask["path"] or b"") for mask in cells]
            beside.append(list(storage.overlapped(paths[0], _stamp, paths)))
    keys, seen = [], Counter[int]()
    examples = serialize(fields, len(batch), fields.keys() & batch.schema.feature_lists)
    for example, *rest in zip(examples.to_pylist(), *beside, strict=True):
        key = xxhash.xxh3_64_intdigest(example, xxhash.xxh3_64_intdigest(b"%a" % rest, seed))
        keys.append((key + seen[key]) % 2**64)  # Equal rows each get a call of their own.
        seen[key] += 1
    return np.array(keys, np.uint64)


def _stamp(path: str) -> object:
    entry = storage.describe(*posixpath.split(path)) if path else None
    return entry and (entry.size, entry.stamp)


def _answer(task: Task, batch: Batch) -> Answer | None:
    """None where one of several records brought the helper down."""
    with contextlib.suppress(helpers.HelperCrashed):
        return helpers.call(map_rows, task, batch)
    if len(batch) > 1:
        return None
    try:
        return helpers.call_fresh(helpers.PATIENCE, map_rows, task, batch)
    except helpers.HelperCrashed as crash:
        if crash.ending == "disturbed":
            raise
        what = "stalled" if crash.ending == "stalled" else "crashed Python"
        problem = CRASHED, f"{task.function} {what} twice ({crash.cause})"
    try:
        helpers.call(map_rows, task, batch.take([]))
    except helpers.HelperCrashed as crash:
        raise SurroundingsError(
            f"Helper processes fail as they load {task.function} ({crash.cause}). "
            "It may need more memory than was free, so try fewer --workers."
        ) from None
    return Answer(1, problems={0: problem})


def _answered(batch: Batch, rows: list[int], keys: Hashes, answer: Answer) -> Mapped:
    batches = []
    for piece in filter(len, answer.batches):
        parents = pa.array(keys[piece.origin["position"].to_numpy()])
        added = {KEY: (WORKING, parents), CHILD: (WORKING, piece.origin["identity"])}
        batches.append(piece.with_fields(added))
    warnings = [reworded(text) for topic, text in answer.notes if topic == "warning"]
    dropped = [(int(keys[row]), reason, message) for row, reason, message in answer.dropped]
    results = Results(keys.tolist(), batches, dropped, warnings)
    results = results.only(np.delete(keys, list(answer.problems)))
    row_of = dict(zip(keys.tolist(), rows, strict=True))
    mapped = _placed(batch, [row_of[key] for key in results.keys], results)
    notes = Counter({note: n for note, n in answer.notes.items() if note[0] != "warning"})
    notes[MAY_PASS] = sum(map(_may_pass, answer.problems.values()))
    rejections = batch.take(rows).reject(answer.problems).rejections if answer.problems else ()
    rest = replace(mapped.rest, rejections=rejections, notes=mapped.rest.notes + notes)
    return replace(mapped, rest=rest)


def _may_pass(problem: Problem) -> bool:
    return problem[0] in (RAISED, CRASHED, "missing", "unreadable")


def _placed(batch: Batch, rows: list[int], results: Results) -> Mapped:
    """Results take their origin from today's record. `rows` go with `results.keys`, sorted."""
    keys, parents = np.array(results.keys, np.uint64), batch.origin.take(pa.array(rows, pa.int64()))
    batches, firsts = [], 0
    for piece in results.batches:
        origin = parents.take(np.searchsorted(keys, piece.fields[KEY].to_numpy()))
        child, identity = piece.fields[CHILD].to_numpy(), origin["identity"].to_numpy()
        firsts += int((child == 0).sum())
        batches.append(
            replace(piece, origin=origin).with_origin(
                identity=np.where(
                    child, reseed(reseed(identity, b"map") + child, b"map"), identity
                ),
                position=pc.add(origin["position"], pa.array(child)),
                class_name=None,
                cache_entry=None,
                **{name: pc.coalesce(origin[name], piece.origin[name]) for name in SOURCE_SIZES},
            )
        )
    notes = Counter(("warning", text) for text in results.warnings)
    notes[FILTERED, "map"] = len(rows) - firsts
    notes[ADDED, "map"] = sum(map(len, batches)) - firsts
    sources = dict(zip(results.keys, parents["source"].to_pylist(), strict=True))
    dropped = [
        {"source": as_text(sources[key]), "reason": reason, "message": message}
        for key, reason, message in results.dropped
    ]
    rest = replace(batch.take([]).without(batch.fields), notes=+notes).with_dropped(dropped)
    return Mapped(replace(results, batches=batches), rest)
