"""Where each of a shard's records came from."""

import pyarrow as pa

ORIGINS = pa.schema(
    {
        "id": pa.string(),  # What fixes.csv knows it by.
        # Of its source image, upright, and of that file. Null where they aren't known.
        "height": pa.int32(),
        "width": pa.int32(),
        "bytes": pa.int64(),
    }
)
