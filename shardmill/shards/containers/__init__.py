"""How records lie in a shard file. To all other code, a record is a serialized Example."""

import functools
import importlib

from shardmill.errors import UsageError
from shardmill.shards.containers.base import Container

_EXTRAS = {"array_record": "arrayrecord"}  # By the module that each one installs.


@functools.cache
def container(name: str) -> Container:
    """One of `names.EXTENSIONS`. Its module, and so its library, is imported only now."""
    try:
        found: Container = importlib.import_module(f"{__name__}.{name}").CONTAINER
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get(str(error.name).partition(".")[0])):
            raise
        raise UsageError(f"{name} shards need an extra: pip install 'shardmill[{extra}]'") from None
    return found
