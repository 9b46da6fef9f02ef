"""One Pascal VOC file, as labelling tools save it."""

import codecs
import math
import re
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from shardmill.errors import UsageError
from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size
from shardmill.records.annotations import LabelledBox
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.fields import POLYGON, ROTATED, KnownFields, around_turned, is_set
from shardmill.storage.text import detect_encoding

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*>")
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "iso8859-1": "cp1252", "shift_jis": "cp932"}
_FLAGS = {"": 0, "0": 0, "false": 0, "no": 0, "unspecified": 0, "1": 1, "true": 1, "yes": 1}
_REMEDY = "Save it as UTF-8."
_FILE_FIELDS = KnownFields("filename size segmented object objects")
_OBJECT_FIELDS = KnownFields(
    "name pose difficult truncated type object bndbox.xmin bndbox.ymin bndbox.xmax bndbox.ymax "
    "attributes.rotation attributes.keyframe"
)


class VocFile(NamedTuple):
    filename: str
    size: Size | None
    boxes: tuple[LabelledBox, ...]
    warning: str | None
    unstored: tuple[str, ...]


def parse_voc(data: bytes, path: str) -> VocFile:
    text, warning = _decode(data, path)
    root, lines = _parse_xml(text)
    if root.tag != "annotation":
        raise BadAnnotation(f"line {lines[root]}: it holds <{root.tag}>, not VOC's <annotation>")
    boxes = []
    for element in _objects(root):
        try:
            boxes.append(_labelled_box(element))
        except ValueError as error:
            raise BadAnnotation(f"line {lines[element]}: {error}") from None
    is_guessed = not all(box.class_name.isascii() for box in boxes)
    filename = _text(root, "filename").replace("\\", "/").rpartition("/")[2]
    unstored = tuple(_FILE_FIELDS.others(_fields(root, 1)))
    return VocFile(filename, _size(root), tuple(boxes), warning if is_guessed else None, unstored)


def _decode(data: bytes, path: str) -> tuple[str, str | None]:
    """Bytes that can't be read matter only in a class's name. Most are in a stale <path>."""
    declared = _DECLARED.match(data)
    for encoding in (declared[1].decode(), "utf-8-sig") if declared else ("utf-8-sig",):
        try:
            name = codecs.lookup(encoding).name
            text = data.decode(_SUPERSETS.get(name, name))
        except (LookupError, ValueError):
            continue
        if text.lstrip().startswith("<") and "\0" not in text[:8]:
            return text, None
    try:
        encoding, warning = detect_encoding(path, None, remedy=_REMEDY)
    except UsageError:
        encoding, warning = "utf-8", None
    return data.decode(encoding, "replace"), warning


def _parse_xml(text: str) -> tuple[Element, dict[Element, int]]:
    builder, parser, lines = TreeBuilder(), expat.ParserCreate(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag.lower(), attributes)] = parser.CurrentLineNumber

    def refuse(name: str, *_: object) -> None:
        raise BadAnnotation(
            f"line {parser.CurrentLineNumber}: it has the entity &{name};, and entities are "
            "never expanded; write the text out"
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    body = _DECLARATION.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]), text)
    try:
        parser.Parse(body.rstrip("\0\x1a"), True)
    except expat.ExpatError as error:
        place = f"line {error.lineno}, column {error.offset + 1}"
        raise BadAnnotation(f"{place}: broken XML ({expat.ErrorString(error.code)})") from None
    return builder.close(), lines


def _objects(root: Element) -> list[Element]:
    """At any depth, since some tools wrap them in <objects>. A <part> is no object."""
    in_parts = {inner for part in root.iter("part") for inner in part.iter("object")}
    found = (each for each in root.iter("object") if each not in in_parts)
    return [each for each in found if is_set(each.attrib) or "".join(each.itertext()).strip()]


def _labelled_box(element: Element) -> LabelledBox:
    name = _text(element, "name")
    if not name:
        raise ValueError("the object has no <name>")
    if "\ufffd" in name:
        raise ValueError("the object's <name> is in an unknown encoding; save the file as UTF-8")
    shapes = next(filter(None, map(element.findall, ("bndbox", "robndbox", "polygon"))), None)
    if not shapes:
        raise ValueError(f"the object {name!r} has no <bndbox>")
    if len(shapes) > 1:
        raise ValueError(f"the object {name!r} has more than one <{shapes[0].tag}>")
    extras: dict[str, int | float | str] = {"view": _text(element, "pose") or "Unspecified"}
    for tag in ("difficult", "truncated"):
        flag = _FLAGS.get(_text(element, tag).lower().removesuffix(".0"))
        if flag is None:
            raise ValueError(f"<{tag}> is {_text(element, tag)!r}, and not 0 or 1")
        extras[tag] = flag
    fields = _fields(element, 2)
    box, kind = _box(shapes[0], fields.get("attributes"))
    if shapes[0].tag != "bndbox":
        del fields[shapes[0].tag]
    return LabelledBox(name, box, extras, unstored=(*kind, *_OBJECT_FIELDS.others(fields)))


def _box(shape: Element, attributes: Any) -> tuple[Box, tuple[str, ...]]:
    """The box around a shape, and what the shape is, unless it is that very box."""
    if shape.tag == "bndbox":
        box = Box(*(_number(shape, tag) for tag in ("xmin", "ymin", "xmax", "ymax")))
        degrees = attributes.get("rotation") if isinstance(attributes, dict) else None  # CVAT's.
        angle = math.radians(_parsed(degrees, "rotation")) if is_set(degrees) else 0
    elif shape.find("cx") is not None:  # roLabelImg's.
        x, y, width, height, angle = (_number(shape, t) for t in ("cx", "cy", "w", "h", "angle"))
        if abs(angle) > 2 * math.pi + 0.01:
            raise ValueError(f"<angle> is {angle:g}, but roLabelImg's are in radians")
        box = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        xs, ys = (
            [_parsed(each.text, each.tag) for each in shape.iter() if each.tag[0] == axis]
            for axis in "xy"
        )
        if not xs or len(xs) != len(ys):
            raise ValueError(f"the object has no <bndbox>, and its <{shape.tag}> isn't points")
        return Box(min(xs), min(ys), max(xs), max(ys)), (POLYGON,)
    return (around_turned(box, angle), (ROTATED,)) if angle else (box, ())


def _fields(element: Element, depth: int) -> dict[str, Any]:
    """Its attributes and children by name, so many levels down."""
    fields: dict[str, Any] = {k: v for k, v in element.items() if not k.startswith(("xml", "xsi"))}
    for child in element:
        if child.tag == "attribute" and (name := _text(child, "name")):
            fields[name] = _text(child, "value")
        elif depth > 1 and (len(child) or child.attrib):
            fields[child.tag] = _fields(child, depth - 1) or child.text
        else:
            fields[child.tag] = "".join(child.itertext()).strip() or child.attrib
    return fields


def _size(root: Element) -> Size | None:
    try:
        size = Size(*(round(_number(root, f"size/{tag}")) for tag in ("width", "height")))
    except ValueError:
        return None
    return size if min(size) > 0 else None


def _number(parent: Element, tag: str) -> float:
    return _parsed(parent.findtext(tag), tag)


def _parsed(written: object, tag: str) -> float:
    text = str(written or "").strip()
    # A decimal comma, unless it might as well mark thousands.
    is_unclear = re.fullmatch(r"[1-9]\d?,\d{3}", text)
    try:
        number = float(text if is_unclear else text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"<{tag}> is {text!r}, and not a number" if text else f"no <{tag}>")
    return number


def _text(parent: Element, tag: str) -> str:
    return (parent.findtext(tag) or "").strip()
