"""The codecs: for each kind of media, how a file is stored, and how its value is read back."""

import functools
import pkgutil

from shardmill.media.base import Codec
from shardmill.records.schema import Feature, Schema

# By the name of the format, and of the field that holds the stored value.
CODECS = {"audio": "shardmill.media.audio:Audio", "video": "shardmill.media.video:Video"}


@functools.cache
def codec_named(name: str) -> type[Codec]:
    found: type[Codec] = pkgutil.resolve_name(CODECS[name])
    return found


def media_in(schema: Schema) -> str | None:
    """The name of the feature that a record's file became, of whichever kind."""
    coded = (name for name, feature in schema.features.items() if codec_of(feature))
    return next(coded, None) or schema.name_of("image")


def codec_name_in(schema: Schema) -> str | None:
    features = schema.features.values()
    return next((name for name in CODECS if any(map(codec_named(name).stores, features))), None)


def codec_of(feature: Feature) -> type[Codec] | None:
    """The one whose stored values the feature has, if any."""
    return next((codec for codec in map(codec_named, CODECS) if codec.stores(feature)), None)
