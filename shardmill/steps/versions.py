"""The versions that decide what bytes a run stores."""

import functools
import importlib.metadata

# Raise it when the same input and options give other bytes, or a cache entry's layout changes.
ENCODER_VERSION = 2
# Raise it when a source is read differently, so that no data set passes for up to date.
READER_VERSION = 3

_LIBRARIES = ("shardmill", "pillow", "simplejpeg", "cykooz.resizer", "pi-heif", "pyarrow", "numpy")


@functools.cache
def libraries() -> dict[str, str]:
    return {library: importlib.metadata.version(library) for library in _LIBRARIES}


def fingerprint(settings: object) -> bytes:
    """Differs wherever the same input could be stored differently."""
    return ascii([ENCODER_VERSION, libraries(), settings]).encode()
