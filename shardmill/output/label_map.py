"""label_map.pbtxt, which names the classes for the Object Detection API."""

from shardmill.records.schema import Schema
from shardmill.shards import names

BOX_LABEL = "image/object/class/label"  # Only the object-detection layout stores it.

_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {
    ord(sign): f"\\{sign}" for sign in '"\\'
}


def label_map_files(schema: Schema) -> dict[str, bytes]:
    items = [
        f'item {{\n  id: {number}\n  name: "{name.translate(_ESCAPES)}"\n}}\n'
        for number, name in enumerate(schema.labels if BOX_LABEL in schema.features else ())
        if name is not None
    ]
    return {names.LABEL_MAP: "".join(items).encode("utf-8", "backslashreplace")} if items else {}
