"""How records lie in a shard file. To all other code, a record is a serialized Example."""

import functools
import importlib

from shardmill.shards.containers.base import Container


@functools.cache
def container(name: str) -> Container:
    """One of `names.EXTENSIONS`. Its module, and so its library, is imported only now."""
    found: Container = importlib.import_module(f"{__name__}.{name}").CONTAINER
    return found
