"""A split as a tf.data.Dataset."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import tensorflow as tf

from shardmill.errors import UsageError, did_you_mean
from shardmill.media import media_in
from shardmill.readers import shares, streamed
from shardmill.readers.dataset import OpenSplit, Version
from shardmill.readers.shares import Piece, Share
from shardmill.readers.tf_features import ExampleParser
from shardmill.records.schema import Feature

Pair = tuple[str | Sequence[str], str]

# Shards are shuffled as they are written, so a modest buffer is enough to vary the epochs.
_SHUFFLE_BYTES = 256 * 2**20
_SHUFFLE_RECORDS = 10_000
_SHARDS_AT_ONCE = 8
_FOLDERS_AT_ONCE = 64
_PARSE_BYTES = 2**20
_DEFAULT_BUFFER = -1
_CLIP_LABEL = "clip/label/index"  # As DMVR names it.
_STRINGS = {"output_types": [tf.string], "output_shapes": [[]]}


@dataclass(frozen=True)
class Order:
    batch_size: int | None
    shuffle: bool
    seed: int | None
    repeat: int | bool
    drop_remainder: bool
    rank: int | None
    world_size: int | None

    def __post_init__(self) -> None:
        if self.batch_size is not None and not _is_count(self.batch_size):
            raise UsageError(f"batch_size is a whole number, 1 or more, not {self.batch_size!r}.")
        if not isinstance(self.repeat, bool) and not _is_count(self.repeat):
            raise UsageError(
                f"repeat is a number of epochs, or True for no end, not {self.repeat!r}."
            )
        if self.seed is not None and not isinstance(self.seed, Integral):
            raise UsageError(f"seed is a whole number, not {self.seed!r}.")
        if (self.rank is None) != (self.world_size is None):
            raise UsageError("rank and world_size go together: this host's number, and how many.")
        if self.world_size is not None and not _is_count(self.world_size):
            raise UsageError(f"world_size is a whole number, 1 or more, not {self.world_size!r}.")
        if self.world_size and not (
            _is_count(self.rank, 0) and self.rank in range(self.world_size)
        ):
            raise UsageError(
                f"rank is a whole number from 0 to {self.world_size - 1}, not {self.rank!r}."
            )

    @property
    def epochs(self) -> int:
        """-1 for no end, as tf.data has it."""
        return -1 if self.repeat is True else max(int(self.repeat), 1)


def _is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


# No `if` or `for` under here depends on a tensor, and AutoGraph would spend a second on them.
@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def load(
    split: OpenSplit, order: Order, as_supervised: bool | Pair, defaults: Mapping[str, Any]
) -> Any:
    if order.rank is None or order.world_size is None:
        share, whose = shares.everything(split), split.name
    else:
        share = shares.share_of(split, order.rank, order.world_size, order.shuffle)
        whose = f"each host's share of {split.name}"
    if order.drop_remainder and share.records and (order.batch_size or 0) > share.records:
        raise UsageError(
            f"{whose} has fewer records ({share.records:,}) than one batch of "
            f"{order.batch_size:,}, so drop_remainder would drop them all."
        )
    _check_names("defaults", defaults, split)
    pair = _pair(split, as_supervised)
    features = _needed(split.schema.features, pair)
    parser = ExampleParser(
        features, {name: defaults[name] for name in defaults if name in features}
    )
    has_arrays = any(feature.is_array for feature in features.values())

    def one_by_one(serialized: Any, length: int | None) -> Any:
        data = serialized.map(parser.parse, tf.data.AUTOTUNE).unbatch()
        # With nothing between them, tf.data fuses the decoding and the batching.
        return _counted(data, length).map(parser.decode_arrays, tf.data.AUTOTUNE)

    def epoch(seed: Any = None) -> Any:
        """Always in batches, as each element that passes from here costs time."""
        data = _records(split, share, seed)
        if order.batch_size and not has_arrays:
            return data.batch(order.batch_size, order.drop_remainder)
        data = data.batch(max(1, min(256, _PARSE_BYTES // max(split.record_bytes, 1))))
        return _batch(one_by_one(data, share.records), order) if order.batch_size else data

    if order.shuffle and share.records != 0:
        # An epoch's order follows from its seed alone, and a checkpoint holds the place among the
        # seeds. It would lose the state by which `shuffle` varies its own epochs.
        seeds = tf.data.Dataset.random(_seed(order), rerandomize_each_iteration=True)
        data = seeds.take(order.epochs).flat_map(epoch)
    else:
        data = epoch() if order.epochs == 1 else epoch().repeat(order.epochs)
    if not order.batch_size:
        data = one_by_one(data, _length(share, order))
    else:
        data = _counted(data, _length(share, order))
        data = data if has_arrays else data.map(parser.parse, tf.data.AUTOTUNE)
    if pair:
        data = data.map(lambda record: _as_pair(record, pair))

    # Left to itself, tf.distribute deals out whole files, however few or uneven they are.
    options, policies = tf.data.Options(), tf.data.experimental.AutoShardPolicy
    policy = policies.DATA if order.rank is None else policies.OFF
    options.experimental_distribute.auto_shard_policy = policy
    return data.prefetch(tf.data.AUTOTUNE).with_options(options)


def _seed(order: Order) -> int | None:
    if order.rank is not None:
        return None if order.seed is None else hash((int(order.seed), int(order.rank)))
    if order.seed is not None:
        return order.seed
    # Mirrored workers each keep a part of every batch, so they must all make the same batches.
    jobs = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec().jobs
    return 0 if "worker" in jobs and "ps" not in jobs else None


def _length(share: Share, order: Order) -> int | None:
    if order.repeat is True and share.records != 0:
        return int(tf.data.INFINITE_CARDINALITY)
    if share.records is None:
        return None
    batches, rest = divmod(share.records, order.batch_size or 1)
    return (batches + bool(rest and not order.drop_remainder)) * order.epochs


def _records(split: OpenSplit, share: Share, seed: Any) -> Any:
    """One epoch's Examples, shuffled if there is a seed."""
    schemes, count = tf.io.gfile.get_registered_schemes(), len(share.pieces)
    is_streamed = any(streamed.is_needed(shard, schemes) for shard in split.shards)
    read = (_python_reader if is_streamed else _native_reader)(split, share.pieces)
    if seed is None:
        return _counted(tf.data.Dataset.range(count).flat_map(read), share.records)

    # One folder's shards are alike, but days differ, so more of them are mixed.
    at_once = max(_SHARDS_AT_ONCE, min(len(split.versions), _FOLDERS_AT_ONCE))
    numbers = tf.argsort(tf.random.stateless_uniform([count], tf.stack([seed, 0])))
    data = tf.data.Dataset.from_tensor_slices(tf.cast(numbers, tf.int64)).interleave(
        read, cycle_length=min(count, at_once), num_parallel_calls=tf.data.AUTOTUNE
    )
    fitting = _SHUFFLE_BYTES // max(split.record_bytes, 1)
    # `Dataset.shuffle` fails on a seed that is a tensor, after tf.random.set_seed(0).
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(data),
        buffer_size=max(2, min(fitting, _SHUFFLE_RECORDS)),
        seed=seed,
        seed2=1,
        reshuffle_each_iteration=False,
        **_STRINGS,
    )
    data = _counted(_strings(shuffled), share.held)
    return data if share.held == share.records else data.take(share.records)


def _strings(variant: Any) -> Any:
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


def _python_reader(split: OpenSplit, pieces: Sequence[Piece]) -> Callable[[Any], Any]:
    blocks = streamed.Blocks(pieces, split.origins)

    def read(piece: Any) -> Any:
        def block(number: Any) -> Any:
            found = tf.numpy_function(blocks.get, [piece, number], tf.string, stateful=False)
            return tf.ensure_shape(found, [None])

        data = tf.data.Dataset.range(tf.int64.max).map(block)
        return data.take_while(lambda found: tf.size(found) > 0).unbatch()

    return read


def _native_reader(split: OpenSplit, pieces: Sequence[Piece]) -> Callable[[Any], Any]:
    paths = [piece.shard.path.encode("utf-8", "surrogateescape") for piece in pieces]
    compressions = [piece.within.compression.replace("none", "").upper() for piece in pieces]
    versions = split.versions
    numbers = {version: number for number, version in enumerate(versions)}

    def read(number: Any) -> Any:
        def own(values: Sequence[Any], dtype: Any = tf.int64) -> Any:
            return tf.gather(tf.constant(values, dtype), number)

        path, compression = own(paths, tf.string), own(compressions, tf.string)
        if all(piece.records is None for piece in pieces):
            records = tf.data.TFRecordDataset(path, compression)
        else:
            # The op can start at a byte, which TFRecordDataset doesn't offer.
            rest = tf.raw_ops.TFRecordDatasetV2(
                filenames=path,
                compression_type=compression,
                buffer_size=_DEFAULT_BUFFER,
                byte_offsets=own([piece.within.start for piece in pieces]),
            )
            records = _strings(rest).skip(own([piece.skipped for piece in pieces]))
            records = records.take(own([piece.records or -1 for piece in pieces]))
        if not versions:
            return records
        folders = [numbers[split.origins[piece.shard.path].version] for piece in pieces]
        check = _check_of(versions, own(folders))
        return check.concatenate(records).concatenate(check)

    return read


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


def _counted(data: Any, length: int | None) -> Any:
    """Gives Keras the length of an epoch, and fails an epoch that comes up short."""
    if length is None:
        return data
    return data.apply(tf.data.experimental.assert_cardinality(length))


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
        image, label = media_in(split.schema), split.schema.name_of("label")
        clips = (n for n, f in split.schema.features.items() if f.step and f.encoding == "image")
        image, label = image or next(clips, None), label or split.schema.name_of(_CLIP_LABEL)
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
