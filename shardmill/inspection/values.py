"""A record's values as they are shown. Images and arrays are only described."""

import base64
import contextlib
import itertools
import json
import math
from typing import Any

import numpy as np

from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage
from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.inspection.model import Value
from shardmill.messages import as_text, byte_size, counted
from shardmill.records.schema import STEPS, Feature, Schema, WireType
from shardmill.shards.dicts import Stored, restore
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.sounds import BadWav, is_wav, open_wav

_MOST_ITEMS = 8
_MOST_CHARACTERS = 70
_MOST_BYTES = 16


def show_values(stored: Stored, steps: dict[str, list[int]], schema: Schema) -> dict[str, Value]:
    shown = {}
    for name in dict.fromkeys([*schema.features, *stored]):
        feature = schema.features.get(name)
        if name in stored:
            shown[name] = _show_feature(name, feature, stored)
        if name in steps:
            shown[name] = _show_steps(
                shown.get(name, Value([], "[]")), steps[name], stored.get(name)
            )
    label = schema.name_of("label") or ""
    if label in shown and (name := _class_name(schema, shown[label].json) or ""):
        shown[label] = Value(shown[label].json, f"{shown[label].text} ({name})")
    return shown


def _show_steps(
    flat: Value, lengths: list[int], stored: tuple[WireType, list[Any]] | None
) -> Value:
    title, text = counted(len(lengths), "step"), flat.text
    if stored and stored[0] == "bytes" and set(lengths) == {1} and _is_image(stored[1][0]):
        title, text = counted(len(lengths), "frame"), f"the first is {show(stored[1][0]).text}"
    elif stored and set(lengths) - {1}:
        least, most, values = min(lengths), max(lengths), iter(stored[1])
        title += f" of {f'{least:,} to ' * (least < most)}{counted(most, 'value')}"
        steps = ([*itertools.islice(values, length)] for length in lengths[:_MOST_ITEMS])
        texts = [show(step, stored[0] == "float").text for step in steps]
        text = f"[{', '.join(texts)}{', …' * (len(lengths) > _MOST_ITEMS)}]"
    found = {"steps": len(lengths), "step_lengths": lengths, "values": flat.json}
    return Value(found, f"{title}: {text}")


def _is_image(data: bytes) -> bool:
    return sniff(data[:SNIFF_BYTES]) in READABLE_FORMATS


def class_of(chunk: DecodedChunk, row: int, schema: Schema, unnamed: str) -> str:
    """A record's class by name, or else its id in the format `unnamed`, or else nothing."""
    label = chunk.first_value(chunk.roles.label, "int64", row)
    name = chunk.first_value(chunk.roles.class_name, "bytes", row) or _class_name(schema, label)
    return as_text(name) if name else "" if label is None else unnamed.format(label)


def _class_name(schema: Schema, label: Any) -> str | None:
    is_known = isinstance(label, int) and 0 <= label < len(schema.labels)
    return schema.labels[label] if is_known else None


def _show_feature(name: str, feature: Feature | None, stored: Stored) -> Value:
    kind, value = stored[name]
    if feature and feature.encoding != STEPS and value:
        with contextlib.suppress(ValueError):  # Values that don't fit are shown as they are.
            value = restore(name, feature, stored)
    return show(value, is_float32=kind == "float")


def show(value: Any, is_float32: bool = False) -> Value:
    if isinstance(value, np.ndarray):
        first = show(value.reshape(-1)[:_MOST_ITEMS].tolist(), value.dtype == np.float32)
        text = f"{first.text[:-1]}, …]" if value.size > _MOST_ITEMS else first.text
        return Value(
            {"dtype": value.dtype.name, "shape": list(value.shape), "first": first.json},
            f"{value.dtype} {'×'.join(map(str, value.shape)) or 'scalar'} {text}",
        )
    if isinstance(value, list):
        items = [show(item, is_float32) for item in value]
        texts = ", ".join(item.text for item in items[:_MOST_ITEMS])
        text = f"[{texts}, …] ({len(items):,} values)" if len(items) > _MOST_ITEMS else f"[{texts}]"
        return Value([item.json for item in items], text)
    if isinstance(value, str | bytes):
        return _show_bytes(
            value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
        )
    if isinstance(value, float):
        number = float(str(np.float32(value))) if is_float32 else value
        return Value(number if math.isfinite(number) else str(number), str(number))
    return Value(str(value) if isinstance(value, complex) else value, str(value))


def _show_bytes(data: bytes) -> Value:
    format = sniff(data[:SNIFF_BYTES])
    if format and format in READABLE_FORMATS:
        return _show_image(format, data)
    if is_wav(data):
        return _show_sound(data)
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode()):
            rest = f"… ({len(text):,} characters)" if len(text) > _MOST_CHARACTERS else ""
            return Value(text, json.dumps(text[:_MOST_CHARACTERS], ensure_ascii=False) + rest)
    head = data[:_MOST_BYTES].hex(" ") + " …" * (len(data) > _MOST_BYTES)
    found = {"bytes": len(data), "base64": base64.b64encode(data).decode()}
    return Value(found, f"{counted(len(data), 'byte')}: {head}")


def _show_sound(data: bytes) -> Value:
    found, size = {"format": "wav", "bytes": len(data)}, byte_size(len(data))
    try:
        wav = open_wav(data)
    except BadWav as error:
        return Value({**found, "problem": str(error)}, f"WAV, {size}: {error}")
    frames, channels = wav.stored.shape
    return Value(
        {**found, "seconds": frames / wav.rate, "sample_rate": wav.rate, "channels": channels},
        f"WAV, {frames / wav.rate:,.2f} s, {wav.rate:,} Hz, {counted(channels, 'channel')}, {size}",
    )


def _show_image(format: str, data: bytes) -> Value:
    found = {"format": format, "bytes": len(data)}
    try:
        image = open_image(data)
    except BadImage as error:
        text = f"{format.upper()}, {byte_size(len(data))}: {error}"
        return Value({**found, "problem": str(error)}, text)
    width, height = image.size.width, image.size.height
    return Value(
        {**found, "width": width, "height": height, "channels": image.channels},
        f"{format.upper()}, {width} wide, {height} high, {counted(image.channels, 'channel')}, "
        f"{byte_size(len(data))}",
    )
