"""The step that takes a batch from one class list to another, by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.records.annotations import BOXES, MASK, MaskFeature
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, in_lists, items_of, rows_of_items
from shardmill.records.schema import WORKING, Labels, Schema
from shardmill.steps import stored
from shardmill.steps.carried import per_box_features, per_point_features, stored_names
from shardmill.steps.masks import renumbered_masks

_NAMES = ("class_name", "synset")
_BOX_ROLES = ("box_label", "box_class_name")
_ROLES = ("label", *_NAMES, *_BOX_ROLES, "mask")


@dataclass(frozen=True)
class Relabel:
    """Changes labels, boxes and mask ids. An id that `before` doesn't name stays as it is.

    A record that loses its last label is left out, and one that loses its last box stays. The
    pixels of a dropped class become 0. With no `before`, ids follow from the records' own names.
    """

    before: Labels
    after: Labels
    renames: Mapping[str, str] = field(default_factory=dict)
    # By new name: the option that leaves it out, under which it is counted.
    dropped: Mapping[str, str] = field(default_factory=dict)

    @property
    def fingerprint(self) -> object:
        return self.before, self.after, sorted(self.renames.items()), sorted(self.dropped.items())

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        if batch.schema.labels or not self.before:  # Most batches are spared the list.
            batch = replace(batch, schema=replace(batch.schema, labels=self.after))
        if not len(batch) or (self.before == self.after and not (self.renames or self.dropped)):
            yield batch
            return
        batch = batch.with_origin(
            **{n: self._renamed(batch.origin[n]) for n in ("class_name", "stratum")}
        )
        if MASK in batch.fields and self.before:
            batch = self._with_mask_ids(batch)
        if BOXES in batch.fields:
            batch = self._with_boxes(batch)
        yield self._with_features(batch)

    @cached_property
    def _mask_ids(self) -> dict[int, int | None]:
        """By old id. None for one that has no name, and would now pass for a class."""
        ids = {name: number for number, name in enumerate(self.after) if name is not None}
        moves: dict[int, int | None] = dict.fromkeys(filter(None, ids.values()))
        for number, name in enumerate(self.before):
            if name is not None:
                new = self.renames.get(name, name)
                moves[number] = 0 if new in self.dropped else ids.get(new)
        return moves

    @property
    def _named_ids(self) -> list[int]:
        return [number for number, name in enumerate(self.before) if name is not None]

    @cached_property
    def _lists(self) -> tuple[pa.Array, pa.Array]:
        return pa.array(self.before, pa.string()), pa.array(self.after, pa.string())

    def _renamed(self, names: pa.Array) -> pa.Array:
        if not self.renames:
            return names
        old, new = (pa.array(each, pa.string()) for each in zip(*self.renames.items(), strict=True))
        texts = as_texts(names)
        places = pc.index_in(texts, old)
        kind = pa.string() if pa.types.is_null(names.type) else names.type
        return pc.coalesce(new.take(places).cast(kind), names.cast(kind))

    def _classes(self, ids: pa.Array | None, names: pa.Array | None) -> "_Classes":
        """Ids come first, since anyone's shards may hold other text than their list's."""
        before, after = self._lists
        if ids is not None and (self.before or names is None):
            ids = ids.cast(pa.int64())
            is_listed = pc.and_(pc.greater_equal(ids, 0), pc.less(ids, len(before)))
            names = before.take(pc.if_else(is_listed, ids, None))
        assert names is not None
        names = self._renamed(as_texts(names))
        new = pc.index_in(names, after, skip_nulls=True).cast(pa.int64())
        options = pa.array(self.dropped.values(), pa.string())
        options = options.take(pc.index_in(names, pa.array(self.dropped, pa.string())))
        is_lost = pc.and_(names.is_valid(), pc.and_(new.is_null(), options.is_null()))
        if ids is not None:
            is_taken = pc.is_in(ids, pc.indices_nonzero(after.is_valid()).cast(pa.int64()))
            is_lost = pc.or_(is_lost, pc.and_(names.is_null(), is_taken))
            new = pc.coalesce(new, ids)
        return _Classes(new, names, options, is_lost)

    def _with_mask_ids(self, batch: Batch) -> Batch:
        """The mask step applies them, as it reads each file."""
        feature = batch.schema.features[MASK]
        assert isinstance(feature, MaskFeature)
        dtype = "uint16" if len(self.after) > 256 else feature.dtype
        feature = replace(feature, dtype=dtype, new_ids=(*feature.new_ids, self._mask_ids))
        return batch.with_fields({MASK: (feature, batch.fields[MASK])})

    def _with_boxes(self, batch: Batch) -> Batch:
        column = batch.fields[BOXES]
        values = dict(zip(column.type.value_type.names, column.flatten().flatten(), strict=True))
        found = self._classes(None, values["box_class_name"])
        values |= {"box_label": found.ids, "box_class_name": found.names}
        boxes = pa.StructArray.from_arrays(values.values(), names=list(values))
        batch = batch.with_fields({BOXES: (WORKING, in_lists(column, boxes, found.is_kept))})
        batch = batch.with_dropped(found.dropped_boxes(batch, column))
        return batch.reject(found.problems(column))

    def _with_features(self, batch: Batch) -> Batch:
        """Those that are stored as they stand, in columns or in finished Examples."""
        names = class_features(batch.schema, batch.examples is not None)
        per_box = per_box_features(batch.schema) if names.keys() & _BOX_ROLES else set()
        columns = stored.columns_of(batch, {*names.values(), *per_box})
        roles = {role: columns[name] for role, name in names.items() if name in columns}
        changed: dict[str, pa.Array] = {}
        problems: dict[int, tuple[str, str]] = {}
        options = pa.nulls(len(batch), pa.string())

        def change(id_role: str, name_roles: Sequence[str], others: set[str]) -> "_Classes":
            ids, texts = roles.get(id_role), roles.get(name_roles[0])
            found = self._classes(*(c if c is None else items_of(c) for c in (ids, texts)))
            guide = texts if ids is None or (texts is not None and not self.before) else ids
            items = {name: items_of(columns[name]) for name in others if name in columns}
            for role in roles.keys() & name_roles:
                items[names[role]] = self._renamed(items_of(roles[role]))
            in_runs = per_point_features(batch.schema)
            kept, misfits = stored.without_items(columns, items, guide, found.is_kept, in_runs)
            changed.update(kept)
            if id_role in names:
                changed[names[id_role]] = in_lists(guide, found.ids, found.is_kept)
            problems.update(misfits | found.problems(guide))
            return replace(found, column=guide)

        if roles.keys() & {"label", "class_name"}:
            options = change("label", _NAMES, set()).emptied_by()
        if roles.keys() & _BOX_ROLES and BOXES not in batch.fields:
            found = change("box_label", ["box_class_name"], per_box)
            batch = batch.with_dropped(found.dropped_boxes(batch, found.column))
        if "mask" in roles and any(self._mask_ids.get(n) != n for n in self._named_ids):
            if len(names) > 1:
                raise UsageError(
                    f"The class ids would have to change, but nothing says whether the pixels of "
                    f"{names['mask']!r} are such ids too. Convert from the records' own source."
                )
            feature = batch.schema.features[names["mask"]]
            changed[names["mask"]], bad = renumbered_masks(roles["mask"], feature, self._mask_ids)
            problems |= bad
        batch = stored.with_columns(batch, columns, changed)
        batch = stored.of_any_length(batch, changed if self.dropped else ())
        options = options.take(np.delete(np.arange(len(batch)), list(problems)))
        batch = batch.reject(problems)
        for option in options.drop_null().unique().to_pylist():
            is_kept = pc.not_equal(options, option).fill_null(True)
            batch, options = batch.keep(is_kept, option), options.filter(is_kept)
        return batch


@dataclass(frozen=True)
class _Classes:
    """What becomes of each label or box in a column."""

    ids: pa.Array
    names: pa.Array
    options: pa.Array  # The one that drops it, or null.
    is_lost: pa.Array  # No id can be given to it.
    column: pa.Array = None

    @property
    def is_kept(self) -> stored.Flags:
        return np.asarray(self.options.is_null())

    def emptied_by(self) -> pa.Array:
        """For each row: the option that took its last label, or null."""
        rows, last = rows_of_items(self.column), np.full(len(self.column), -1)
        last[rows] = np.arange(len(rows))
        last[rows[self.is_kept]] = -1
        return self.options.take(pa.array(last, mask=last < 0))

    def problems(self, column: pa.Array) -> dict[int, tuple[str, str]]:
        rows, found = rows_of_items(column), {}
        for item in pc.indices_nonzero(self.is_lost).to_pylist():
            name = self.names[item].as_py()
            what = f"the id {self.ids[item]}" if name is None else repr(name)
            found[int(rows[item])] = "unknown_class", f"the class list lacks {what}"
        return found

    def dropped_boxes(self, batch: Batch, column: pa.Array) -> list[dict[str, str]]:
        items = np.flatnonzero(~self.is_kept)
        sources = batch.origin["source"].take(rows_of_items(column)[items])
        columns = (sources, self.options.take(items), self.names.take(items))
        return [
            {"source": as_text(source), "reason": option, "message": f"a box of {name!r}"}
            for source, option, name in zip(*(c.to_pylist() for c in columns), strict=True)
        ]


def class_features(schema: Schema, is_built: bool) -> dict[str, str]:
    """Stored names by role. Beside a table's label, its other columns have classes of their own."""
    names = {role: name for role in _ROLES if (name := schema.name_of(role))}
    if "mask" in names and schema.features[names["mask"]].encoding != "image":
        del names["mask"]
    names = {role: name for role, name in stored_names(schema).items() if role in _ROLES} | names
    for role, name in list(names.items()):
        feature = schema.features[name]
        if feature.type != ("int64" if role.endswith("label") else "bytes"):
            if role == "label" and feature.is_array:
                raise UsageError(f"{name!r} is {feature.describe()}, so its ids can't be changed.")
            del names[role]
    if "label" in names and not is_built:
        return {role: name for role, name in names.items() if role in ("label", *_NAMES)}
    return names
