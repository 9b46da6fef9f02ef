"""A helper process's side of --map: decode, call the function, resize and encode, in one go."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from PIL import Image

from shardmill.config.function import UserFunction
from shardmill.elements.map_frames import OpenClip
from shardmill.elements.plain import plain_dicts, plain_values
from shardmill.errors import DataError
from shardmill.imaging.editing import OpenImage
from shardmill.imaging.errors import BadImage
from shardmill.imaging.files import read_files
from shardmill.imaging.prepare import StoredImage, prepare_image
from shardmill.imaging.settings import ImageSettings
from shardmill.media.video import Video
from shardmill.records.annotations import BOXES, MASK
from shardmill.records.batch import SOURCE_SIZES, Batch, origins
from shardmill.records.columns import with_items
from shardmill.records.dicts import Encoded, Gatherer, as_mapping
from shardmill.records.schema import IMAGE_FILE, WORKING, Feature
from shardmill.steps import image_dicts
from shardmill.steps.base import Step, apply_steps
from shardmill.steps.images import ResizeStep
from shardmill.steps.media import CodecStep
from shardmill.workers import helpers, stalls

Problem = tuple[str, str]  # A reason and a message.
FORMAT = ".format"  # A working column, until the layout is known.
BOX_NAMES = ".box_names"  # Another: the classes as given, before any box is dropped.
RAISED, MALFORMED = "map_error", "map_result"

_ANSWER_BYTES = 8 * 2**20
_DESCRIBED = ("height", "width", "channels")
_WITH_ID = ("boxes", "source_id")
_SCHEMA_ADVICE = re.compile(r"(, or name the type with| To [^.]*, use) schema=.*")


@dataclass(frozen=True)
class Task:
    function: UserFunction
    settings: ImageSettings | None  # None where the source's images don't pass the image steps.
    annotation_steps: tuple[Step, ...] = ()
    has_source_ids: bool = False  # Whether `source_id` is ours, and not a table's column.
    opener: CodecStep | None = None  # For a source of audio or video.
    quality: int = 90  # Of the frames that the function changes.


@dataclass
class Answer:
    """For the first `done` rows. A result's `position` is its row, and `identity` its number."""

    done: int = 0
    batches: list[Batch] = field(default_factory=list)
    problems: dict[int, Problem] = field(default_factory=dict)
    dropped: list[tuple[int, str, str]] = field(default_factory=list)
    notes: Counter[tuple[str, str]] = field(default_factory=Counter)

    def hear(self, batch: Batch) -> None:
        """In a helper, a record's source is its row's number."""
        self.problems |= {int(r.source): (r.reason, r.message) for r in batch.rejections}
        self.dropped += [(int(r.source), r.reason, r.message) for r in batch.dropped_boxes()]
        self.notes += batch.notes


@dataclass(frozen=True)
class _Result:
    columns: Encoded
    absent: list[str]  # Keys that it has kept, with no value.
    record: image_dicts.ImageRecord | None = None
    image: StoredImage | None = None


def map_rows(task: Task, batch: Batch) -> Answer:
    """Answers for the first row, and for as many more as fit in a few MB."""
    function, answer, results = task.function.load(), Answer(len(batch)), _Results(task, batch)
    with helpers.in_place():
        for row, record in _records(task, batch, answer):
            if results.size >= _ANSWER_BYTES:
                answer.done = row
                break
            stalls.next_image()
            try:
                if problem := results.call(function, row, record):
                    answer.problems[row] = problem
            except DataError as error:  # Which of two types is the wrong one, nobody can tell.
                raise DataError(f"--map {task.function}: {reworded(str(error))}") from None
            if task.opener and results.size >= _ANSWER_BYTES:  # Before the next file is decoded.
                answer.done = row + 1
                break
        for finished in results.to_batches():
            answer.hear(finished)
            working = [n for n, f in finished.schema.features.items() if f.encoding == "working"]
            finished = finished.without(set(working) - {FORMAT, BOX_NAMES})
            origin = results.with_source_sizes(finished).origin
            answer.batches.append(Batch(origin, finished.fields, finished.schema))
    answer.problems = {row: p for row, p in answer.problems.items() if row < answer.done}
    answer.dropped = [box for box in answer.dropped if box[0] < answer.done]
    return answer


def reworded(message: str) -> str:
    """`convert` has no `schema=` for types."""
    if "loses digits" in message or "whole seconds" in message:
        return _SCHEMA_ADVICE.sub(" To keep them, have --map give a NumPy array.", message)
    return _SCHEMA_ADVICE.sub(".", message).replace("..", ".")


def _records(task: Task, batch: Batch, answer: Answer) -> Iterator[tuple[int, dict[str, Any]]]:
    if task.opener:  # A row at a time, since the answer may be full after any of them.
        for row in range(len(batch)):
            (piece,) = task.opener(batch.take([row]).with_origin(source=b"%d" % row))
            answer.hear(piece)
            opened = _records(replace(task, opener=None), piece, answer) if len(piece) else ()
            yield from ((row, record) for _, record in opened)
        return
    if task.settings is None:
        splits = batch.origin["split"].to_pylist()
        for row, record in enumerate(plain_dicts(batch, list(batch.schema.features))):
            yield row, {"split": splits[row], **record}
        return
    if batch.schema.features["image"] == IMAGE_FILE and batch.fields.keys().isdisjoint(
        {BOXES, MASK}
    ):
        # With nothing to place on them, the files are spared their way through a column.
        paths = list(map(os.fsdecode, batch.fields["image"].to_pylist()))
        records = image_dicts.to_dicts(batch, plain_values)
        for row, (record, content) in enumerate(zip(records, read_files(paths), strict=True)):
            if isinstance(content, tuple):
                answer.problems[row] = content
            else:
                yield row, record | {"image": content}
        return
    numbered = batch.with_origin(source=[b"%d" % row for row in range(len(batch))])
    for piece in image_dicts.open_images(numbered):
        answer.hear(piece)
        rows = map(int, piece.origin["source"].to_pylist())
        yield from zip(rows, image_dicts.to_dicts(piece, plain_values), strict=True)


class _Results:
    def __init__(self, task: Task, given: Batch) -> None:
        schema = task.opener.schema_after(given.schema) if task.opener else given.schema
        self._task, self._given, self._features = task, given, schema.features
        self._columns = Gatherer({}, self._features)
        self._results: list[tuple[int, int, _Result]] = []
        self._image_bytes = 0
        self._sizes: dict[int, tuple[int, ...]] = {}  # By row, of the image that it came with.
        self._image = "image" if task.settings else _stored_image(given)
        self._schema = schema
        self._video = next((n for n, f in schema.features.items() if Video.stores(f)), "")
        self._clip: OpenClip | None = None

    @property
    def size(self) -> int:
        return self._columns.size + self._image_bytes

    def call(self, function: Any, row: int, record: dict[str, Any]) -> Problem | None:
        """A record gives all of its results, or none."""
        before, opened = dict(record), None
        try:
            if self._image and record[self._image]:
                settings = self._task.settings or ImageSettings(encoding="original", color="keep")
                opened = OpenImage(record[self._image], settings)
                self._sizes[row] = *opened.pixels.shape[:2], len(record[self._image])
                record[self._image] = opened.pixels
            elif self._task.settings:
                prepare_image(b"", self._task.settings)  # Which says what is wrong.
            self._clip = None
            if (frames := record.get(self._video)) and all(frames):
                self._clip = OpenClip(frames, self._task.quality)
                record[self._video] = self._clip.pixels
        except BadImage as error:
            return error.reason, error.message
        results: list[_Result] = []
        # One at a time, so that a generator may change and yield the same dict again.
        given = _each(function, record)
        while True:
            try:
                result = next(given)
            except StopIteration:
                break
            except (Exception, SystemExit) as error:
                cause = error.__cause__ if isinstance(error.__cause__, StopIteration) else error
                return RAISED, self._task.function.blame(cause)
            try:
                results.append(self._encoded(result, len(results), before, opened))
            except Exception as error:  # A value of the user's own type may raise anything.
                fault = reworded(str(error)).rstrip(".")
                return MALFORMED, f"{self._task.function} gave what can't be stored: {fault}"
        for number, result in enumerate(results):
            self._columns.add(result.columns)
            self._image_bytes += result.record.size if result.record else 0
            self._results.append((row, number, result))
        return None

    def with_source_sizes(self, batch: Batch) -> Batch:
        """Not those of what the function made."""
        rows = batch.origin["position"].to_pylist() if self._sizes else []
        sizes = zip(*(self._sizes.get(row, (None,) * 3) for row in rows), strict=True)
        return batch.with_origin(**dict(zip_longest(SOURCE_SIZES, sizes)))

    def _encoded(
        self, result: Any, number: int, before: Mapping[str, Any], opened: OpenImage | None
    ) -> _Result:
        if not isinstance(result := as_mapping(result), Mapping):
            raise DataError(f"expected a dict, a list of them or None, not {type(result).__name__}")
        record, pictured, image = dict(result), None, None
        if "split" not in self._features:
            split = record.pop("split", before["split"])
            if not isinstance(split, str) or split != before["split"]:
                raise DataError("a record stays in its split, so leave 'split' as it is")
        if (self._task.settings or self._task.opener) and "path" in before:
            record.setdefault("path", before["path"])
        if "audio" in record and self._features.get("audio", WORKING).encoding == "audio":
            record.setdefault("sample_rate", before.get("sample_rate"))
        if self._clip and record.get(self._video) is not None:
            record |= self._clip.stored(self._video, record, self._schema)
        needs_id = self._task.has_source_ids and not record.keys().isdisjoint(_WITH_ID)
        if needs_id and record.get("source_id") in (None, before["source_id"]):
            record["source_id"] = _source_id(before, number)
        if opened and self._image and record.get(self._image) is not None:
            image = self._prepared(record[self._image], opened)
            record[self._image] = image.data
        if image and self._task.settings:
            own = {"split": record.pop("split")} if "split" in record else {}
            pictured, record = image_dicts.split_record(record)
            record |= own
        elif image:
            names = {side: self._given.schema.name_of(side) for side in _DESCRIBED}
            is_changed = image.data != before[self._image or ""]
            record |= {n: getattr(image, s) for s, n in names.items() if is_changed and n in record}
            image = None
        columns = self._columns.encode(record)
        for name in columns.keys() & {"class_name", "box_class_name"}:
            if columns[name][0].is_array:
                raise DataError(f"{name!r} must be a name or a list of names, not numbers")
        absent = [name for name in record if name not in columns and name in self._features]
        return _Result(columns, absent, pictured, image)

    def _prepared(self, image: Any, opened: OpenImage) -> StoredImage:
        is_plain = isinstance(image, Image.Image) and image.mode in ("L", "RGB", "RGBA")
        if is_plain and not image.info.keys() & {"exif", "icc_profile", "transparency"}:
            image = np.asarray(image)
        if image_dicts.is_pixels(image):
            return opened.prepare(image)
        settings = self._task.settings or ImageSettings(color="keep")
        return prepare_image(image_dicts.encoded_image(image), settings)

    def to_batches(self) -> Iterator[Batch]:
        if not self._results:
            return
        rows, numbers, results = zip(*self._results, strict=True)
        batch = self._columns.to_batch()
        absent = {name for result in results for name in result.absent} - {self._image}
        batch = batch.with_fields(
            {n: (self._features[n], pa.nulls(len(batch))) for n in absent - batch.fields.keys()}
        )
        lines = self._given.origin["line"].take(pa.array(rows))
        batch = replace(batch, origin=origins(len(batch), position=range(len(batch)), line=lines))
        parents, children = np.array(rows, np.uint64), np.array(numbers, np.uint64)
        pictured = [place for place, result in enumerate(results) if result.image]
        plain = [place for place, result in enumerate(results) if not result.image]
        pieces = [replace(batch.take(plain), notes=batch.notes)]
        records = [result.record for result in results if result.record]
        pieces += image_dicts.to_batches(records, batch.take(pictured))
        for piece in pieces:
            places = piece.origin["position"].to_numpy()
            piece = piece.with_origin(
                source=[b"%d" % row for row in parents[places]],
                position=parents[places],
                identity=children[places],
            )
            if images := [image for place in places if (image := results[place].image)]:
                yield from self._with_images(piece, images)
            elif self._task.settings:
                yield piece
            else:
                yield from apply_steps(piece, self._task.annotation_steps)

    def _with_images(self, batch: Batch, images: list[StoredImage]) -> Iterator[Batch]:
        assert self._task.settings
        batch = batch.with_fields({FORMAT: (WORKING, pa.array([i.format for i in images]))})
        if BOXES in batch.fields:
            names = with_items(batch.fields[BOXES], lambda boxes: boxes.field("box_class_name"))
            batch = batch.with_fields({BOX_NAMES: (WORKING, names)})
        step = ResizeStep(self._task.settings)
        batch = step.fill(batch, [(image, "", b"") for image in images])
        return apply_steps(batch, self._task.annotation_steps)


def _each(function: Any, record: dict[str, Any]) -> Iterator[Any]:
    given = function(record)
    is_several = isinstance(given, list | tuple | Iterator) and not hasattr(given, "_asdict")
    yield from (result for result in (given if is_several else [given]) if result is not None)


def _stored_image(batch: Batch) -> str | None:
    """The feature that holds the main image, in records that are copied from shards."""
    name = batch.schema.name_of("image")
    feature = batch.schema.features.get(name or "", Feature("bytes"))
    return name if feature.encoding == "image" and not (feature.is_list or feature.step) else None


def _source_id(parent: Mapping[str, Any], number: int) -> str:
    """Evaluation code tells images apart by it, and passes it through floats."""
    if not number:
        return str(parent["source_id"])
    return str(xxhash.xxh3_64_intdigest(os.fsencode(parent["path"]), number) >> 11)
