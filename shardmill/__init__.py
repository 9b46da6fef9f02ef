"""Turn real files into sharded TFRecords, with every record accounted for.

Importing this package imports neither TensorFlow nor Beam.
"""

import os as _os
import sys as _sys

# `python -m shardmill` searches the working folder first. That may be a source, whose files are
# never run, so this comes before any other import.
if (
    _sys.argv[:1] == ["-m"]
    and _sys.orig_argv[-len(_sys.argv)] in ("shardmill", "-mshardmill")
    and not _sys.flags.safe_path
    and _sys.path[0] != _os.path.dirname(__path__[0])
    and _os.path.isdir(_sys.path[0])
    and _os.path.samefile(_sys.path[0], ".")
):
    del _sys.path[0]

from shardmill.api import convert, feature_spec, info, load, read, validate
from shardmill.errors import DataError, ShardmillError, SurroundingsError, UsageError
from shardmill.result import ConvertResult, DatasetInfo, ValidateResult

__all__ = [
    "ConvertResult",
    "DataError",
    "DatasetInfo",
    "ShardmillError",
    "SurroundingsError",
    "UsageError",
    "ValidateResult",
    "convert",
    "feature_spec",
    "info",
    "load",
    "read",
    "validate",
]
