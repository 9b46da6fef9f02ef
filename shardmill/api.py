"""The Python calls. Each imports what it needs when called, so `import shardmill` is instant."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardmill.errors import DataError
from shardmill.result import ConvertResult, DatasetInfo, Launched, ValidateResult

if TYPE_CHECKING:
    from shardmill.readers.random_access import Records

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]


def convert(
    source: Any = None, output: Path | None = None, *, config: Path | None = None, **options: Any
) -> ConvertResult:
    """Convert `source` into a data set of TFRecord shards in the folder `output`.

    `source` is a path, an array or a dict of them (a record for each row), an iterable of dicts
    or arrays (a record for each item), a pandas DataFrame or an Arrow table.

    Every flag of `shardmill convert` is a keyword: `--shard-size` is `shard_size`, and `--from`
    is `from_`. Keywords win over the `config` file, which may also give the source and output.

    Raises:
        UsageError: The call is wrong or ambiguous.
        DataError: The data failed, and nothing was published.
        SurroundingsError: The disk, the network or a worker failed, so a retry may help.
    """
    from shardmill.config.call import convert_call
    from shardmill.jobs.convert import run_conversion

    outcome = run_conversion(convert_call(source, output, config, options), needs_result=True)
    assert not isinstance(outcome, Launched)
    if outcome.failure:
        raise DataError(outcome.failure)
    return outcome.result()


def validate(
    dataset: Paths | None = None, *, config: Path | None = None, **options: Any
) -> ValidateResult:
    """Check and measure `dataset`, which is as for `load`.

    Every flag of `shardmill validate` is a keyword. Bad data raises nothing: see `ok`.

    Raises:
        UsageError: The call is wrong.
        SurroundingsError: The disk, the network or a worker failed, so a retry may help.
    """
    from shardmill.config.call import validate_call
    from shardmill.jobs.validate import run_validation

    report = run_validation(validate_call(dataset, config, options), needs_result=True)
    assert not isinstance(report, Launched)
    return ValidateResult(**json.loads(json.dumps(report.to_json())))


def load(
    dataset: Paths,
    split: str | None = None,
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    repeat: int | bool = 1,
    drop_remainder: bool = False,
    as_supervised: bool | tuple[str | Sequence[str], str] = False,
    defaults: Mapping[str, Any] | None = None,
    scan: bool = False,
    rank: int | None = None,
    world_size: int | None = None,
) -> Any:
    """Read a data set as a `tf.data.Dataset`. By default it yields single dicts, in order, once.

    Images are decoded, and arrays get back their dtype and shape. Lists are ragged when batched.

    Args:
        dataset: One of our folders, anyone's folder of shards, a file or a glob. A list, a glob
            or the parent of several of our folders is one data set.
        split: Which split. It may be left out where there is only one.
        batch_size: Yield batches of this many records.
        shuffle: Take the shards, and nearby records, in a new order each epoch.
        seed: Makes the shuffle repeatable.
        repeat: How many epochs, or True for no end.
        drop_remainder: Leave out each epoch's last batch, if it is short.
        as_supervised: True for (image, label) pairs, or the names (inputs, target), where
            inputs is one name or a list of them.
        defaults: Values for features that some records lack. Without one, such a feature is a
            list of no value or one.
        scan: For shards with no manifest, read every record first, however many there are, to
            learn the features exactly. `as_supervised` and `defaults` imply it.
        rank: This host's number, from 0. It reads only its own share, in batches of `batch_size`.
        world_size: How many hosts there are. Each gets the same number of batches.
    """
    from shardmill.readers.dataset import open_split

    # A wrong path fails before TensorFlow's slow import.
    chosen = open_split(dataset, split, defaults or (), bool(scan or as_supervised or defaults))

    from shardmill.readers import tf_data

    order = tf_data.Order(batch_size, shuffle, seed, repeat, drop_remainder, rank, world_size)
    return tf_data.load(chosen, order, as_supervised, defaults or {})


def read(
    dataset: Paths, split: str | None = None, *, scan: bool = False, decode: bool = True
) -> "Records":
    """Open a split for random access, with no TensorFlow: `len(records)` and `records[i]`.

    A record is a dict of the NumPy values that `load` gives. The result can be pickled, and serves
    as a PyTorch data set or a Grain source. With `decode=False`, images and arrays that are stored
    as bytes stay so. The other arguments are as for `load`.

    Raises:
        UsageError: The call is wrong, or the shards are compressed.
        DataError: A shard is missing, damaged or has changed. `records[i]` raises it too.
    """
    from shardmill.readers.dataset import open_split
    from shardmill.readers.random_access import Records

    return Records(open_split(dataset, split, scan=scan), decode)


def info(dataset: Paths, *, scan: bool = False) -> DatasetInfo:
    """A data set's `labels`, `splits` with their counts, and `features`, with no TensorFlow.

    The arguments are as for `load`. Shards with no manifest are read, to count their records.

    Raises:
        UsageError: The call is wrong.
        DataError: A shard is missing or cut, or one that had to be read is damaged.
    """
    from shardmill.inspection.info import dataset_info

    return dataset_info(dataset, scan)


def feature_spec(dataset: Paths, split: str | None = None, *, scan: bool = False) -> dict[str, Any]:
    """The features argument for `tf.io.parse_example` and `tf.io.parse_single_example`.

    With no `split`, it parses the records of every split. `scan` is as for `load`.
    """
    from shardmill.readers.dataset import open_schema

    schema = open_schema(dataset, split, scan)

    from shardmill.readers import tf_features

    return tf_features.public_spec(schema)
