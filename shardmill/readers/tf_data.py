"""A split as a tf.data.Dataset."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import tensorflow as tf

from shardmill.errors import UsageError, did_you_mean
from shardmill.readers import streamed
from shardmill.readers.dataset import OpenSplit, Version
from shardmill.readers.tf_features import ExampleParser
from shardmill.records.schema import Feature

Pair = tuple[str | Sequence[str], str]

# Shards are shuffled as they are written, so a modest buffer is enough to vary the epochs.
_SHUFFLE_BYTES = 256 * 2**20
_SHUFFLE_RECORDS = 10_000
_SHARDS_AT_ONCE = 8
_FOLDERS_AT_ONCE = 64
_PARSE_BYTES = 2**20


@dataclass(frozen=True)
class Order:
    batch_size: int | None
    shuffle: bool
    seed: int | None
    repeat: int | bool
    drop_remainder: bool

    def __post_init__(self) -> None:
        if self.batch_size is not None and not _is_count(self.batch_size):
            raise UsageError(f"batch_size is a whole number, 1 or more, not {self.batch_size!r}.")
        if not isinstance(self.repeat, bool) and not _is_count(self.repeat):
            raise UsageError(
                f"repeat is a number of epochs, or True for no end, not {self.repeat!r}."
            )
        if self.seed is not None and not isinstance(self.seed, Integral):
            raise UsageError(f"seed is a whole number, not {self.seed!r}.")


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


# No `if` or `for` under here depends on a tensor, and AutoGraph would spend a second on them.
@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def load(
    split: OpenSplit, order: Order, as_supervised: bool | Pair, defaults: Mapping[str, Any]
) -> Any:
    if order.drop_remainder and split.records and (order.batch_size or 0) > split.records:
        raise UsageError(
            f"{split.name} has fewer records ({split.records:,}) than one batch of "
            f"{order.batch_size:,}, so drop_remainder would drop them all."
        )
    _check_names("defaults", defaults, split)
    pair = _pair(split, as_supervised)
    features = _needed(split.schema.features, pair)
    parser = ExampleParser(
        features, {name: defaults[name] for name in defaults if name in features}
    )
    has_arrays = any(feature.is_array for feature in features.values())

    data = _records(split, order)
    if order.batch_size and not has_arrays:
        data = data.batch(order.batch_size, order.drop_remainder)
        data = data.map(parser.parse, tf.data.AUTOTUNE)
    else:
        at_once = max(1, min(256, _PARSE_BYTES // max(split.record_bytes, 1)))
        data = data.batch(at_once).map(parser.parse, tf.data.AUTOTUNE).unbatch()
        # With nothing between them, tf.data fuses the decoding and the batching.
        data = _counted(data, split).map(parser.decode_arrays, tf.data.AUTOTUNE)
        if order.batch_size:
            data = _batch(data, order)
    if pair:
        data = data.map(lambda record: _as_pair(record, pair))
    if order.repeat is True or order.repeat > 1:
        data = data.repeat(None if order.repeat is True else order.repeat)
    return data.prefetch(tf.data.AUTOTUNE)


def _records(split: OpenSplit, order: Order) -> Any:
    paths = [path.encode("utf-8", "surrogateescape") for path in split.paths]
    compressions = ["" if name == "none" else name.upper() for name in split.compressions]
    versions = split.versions
    numbers = {version: number for number, version in enumerate(versions)}
    version_of = {path: origin.version for path, origin in split.origins.items()}
    folders = [numbers[version_of[path]] if versions else 0 for path in split.paths]
    shards = tf.data.Dataset.from_tensor_slices((paths, compressions, folders))

    schemes = tf.io.gfile.get_registered_schemes()

    def read(path: Any, compression: Any, folder: Any) -> Any:
        if not any(streamed.is_needed(url, schemes) for url in split.paths):
            records = tf.data.TFRecordDataset(path, compression)
            if not versions:
                return records
            check = _check_of(versions, folder)
            return check.concatenate(records).concatenate(check)
        spec = tf.TensorSpec([None], tf.string)
        lists = partial(streamed.records, version_of)
        return tf.data.Dataset.from_generator(lists, args=[path], output_signature=spec).unbatch()

    if not order.shuffle:
        return _counted(shards.flat_map(read), split)
    # One folder's shards are alike, but days differ, so more of them are mixed.
    at_once = max(_SHARDS_AT_ONCE, min(len(versions), _FOLDERS_AT_ONCE))
    data = shards.shuffle(len(paths), order.seed).interleave(
        read, cycle_length=min(len(paths), at_once), num_parallel_calls=tf.data.AUTOTUNE
    )
    fitting = _SHUFFLE_BYTES // max(split.record_bytes, 1)
    return _counted(data.shuffle(max(2, min(fitting, _SHUFFLE_RECORDS)), order.seed), split)


def _check_of(versions: Sequence[Version], number: Any) -> Any:
    """A dataset of no records, which fails if the manifest of that number has changed.

    It is made of TensorFlow's own ops, so that the dataset can still be serialised.
    """

    def own(values: list[bytes] | list[str]) -> Any:
        return tf.gather(tf.constant(values), number)

    def verify(manifest: Any) -> Any:
        is_same = tf.equal(manifest, own([version.manifest for version in versions]))
        complaint = own([version.complaint for version in versions])
        with tf.control_dependencies([tf.debugging.Assert(is_same, [complaint])]):
            return tf.constant(False)

    paths = [version.path.encode("utf-8", "surrogateescape") for version in versions]
    path = tf.data.Dataset.from_tensors(own(paths))
    found = path.map(tf.io.read_file).ignore_errors()
    return found.concatenate(tf.data.Dataset.from_tensors(b"missing")).take(1).filter(verify)


def _counted(data: Any, split: OpenSplit) -> Any:
    """Gives Keras the length of an epoch, and fails an epoch that comes up short."""
    if split.records is None:
        return data
    return data.apply(tf.data.experimental.assert_cardinality(split.records))


def _batch(data: Any, order: Order) -> Any:
    specs = data.element_spec.values()
    if all(spec.shape.is_fully_defined() for spec in specs):
        return data.batch(order.batch_size, order.drop_remainder)
    for name, spec in data.element_spec.items():
        if spec.shape.rank is None:
            raise UsageError(f"{name} varies in its number of axes, so it can't be batched.")
    return data.ragged_batch(order.batch_size, order.drop_remainder)


def _pair(split: OpenSplit, as_supervised: bool | Pair) -> Pair | None:
    if not as_supervised:
        return None
    if as_supervised is True:
        image, label = split.schema.name_of("image"), split.schema.name_of("label")
        if image is None or label is None:
            raise UsageError(
                f"as_supervised=True gives (image, label), but {split.name} has no "
                f"{'label' if image else 'image'}. Name two of its features, as in "
                f"as_supervised=(inputs, target): {', '.join(split.schema.features)}."
            )
        return image, label
    if not isinstance(as_supervised, tuple | list) or len(as_supervised) != 2:
        raise UsageError(f"as_supervised is True or (inputs, target), not {as_supervised!r}.")
    _check_names("as_supervised", _names(as_supervised), split)
    return as_supervised


def _names(pair: Pair) -> list[str]:
    return [name for side in pair for name in ([side] if isinstance(side, str) else side)]


def _needed(features: Mapping[str, Feature], pair: Pair | None) -> dict[str, Feature]:
    names = _names(pair) if pair else list(features)
    names += [size for name in names for size in features[name].shape_from]
    return {name: features[name] for name in names}


def _as_pair(record: Mapping[str, Any], pair: Pair) -> tuple[Any, ...]:
    return tuple(
        record[side] if isinstance(side, str) else {name: record[name] for name in side}
        for side in pair
    )


def _check_names(argument: str, names: Iterable[str], split: OpenSplit) -> None:
    features = split.schema.features
    for name in names:
        if name not in features:
            raise UsageError(
                f"{argument}: {split.name} has no feature {name!r}.{did_you_mean(name, features)} "
                f"Its features are {', '.join(features)}."
            )
