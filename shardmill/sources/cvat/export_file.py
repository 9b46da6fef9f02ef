"""A file in the format "CVAT for images 1.1", read an image at a time."""

import itertools
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from shardmill.errors import DataError, UsageError
from shardmill.imaging.geometry import Box
from shardmill.sources.annotated import shapes
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.fields import KnownFields
from shardmill.sources.annotated.shapes import Figure, Shape
from shardmill.storage.text import SAVE_AS_UTF8, as_utf8, chunks, detect_encoding

_IMAGE_FIELDS = KnownFields("name width height subset task_id job_id")
_SHAPE_FIELDS = KnownFields(
    "label group_id z_order rotation points xtl ytl xbr ybr cx cy rx ry rle left top width height"
)
_NO_FIELDS = KnownFields("")
_WITH_AREA = ("box", "polygon", "ellipse", "mask")

# An element within <image>: its tag, its XML attributes, and its <attribute>s.
Child = tuple[str, dict[str, str], dict[str, str]]


def elements(path: str, warnings: list[str]) -> Iterator[Element]:
    """Each child of <annotations> as it ends. None is kept."""
    encoding, warning = detect_encoding(path, None, remedy=SAVE_AS_UTF8)
    warnings += filter(None, [warning])
    parser, builder, depth = expat.ParserCreate("utf-8"), TreeBuilder(), 0
    ended: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal builder, depth
        if (depth := depth + 1) == 2:
            builder = TreeBuilder()
            if tag == "track":
                raise UsageError(
                    f'{path} has tracks, as "CVAT for video" writes them, which can\'t be read. '
                    'Export the task as "CVAT for images", with its images.'
                )
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        if (depth := depth - 1) >= 1:
            element = builder.end(tag)
            ended.extend([element] if depth == 1 else ())

    def refuse(name: str, *_: object) -> None:
        raise DataError(
            f"{path}, line {parser.CurrentLineNumber}: it has the entity &{name};, and entities "
            "are never expanded. Write the text out."
        )

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: builder.data(text) if depth > 1 else None
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    parser.buffer_text = True
    pieces = filter(None, as_utf8(chunks(path), encoding))
    try:
        for piece in itertools.chain([next(pieces, b"").lstrip()], pieces, [None]):
            parser.Parse(piece or b"", piece is None)
            yield from ended
            ended.clear()
    except expat.ExpatError as error:
        raise DataError(
            f"{path}, line {error.lineno}, column {error.offset + 1}: broken XML "
            f"({expat.ErrorString(error.code)}). Export it again."
        ) from None


def label_names(path: str) -> list[str]:
    """In the order of <meta>, less the points of skeletons."""
    meta = next((each for each in elements(path, []) if each.tag in ("meta", "image")), None)
    labels = [] if meta is None else meta.findall("*/labels/label")
    names = (label.findtext("name", "") for label in labels if not label.findtext("parent"))
    return [name for name in names if name.strip()]


def children_of(image: Element) -> list[Child]:
    return [
        (each.tag, each.attrib, {a.get("name", ""): a.text or "" for a in each.iter("attribute")})
        for each in image
    ]


def shapes_in(
    image: Mapping[str, str], children: list[Child]
) -> tuple[list[Shape], tuple[str, ...]]:
    """Those that enclose something, lowest first, and the names of all else that it holds."""
    found, unstored = [], list(_IMAGE_FIELDS.others(image))
    for place, (tag, values, attributes) in enumerate(children, 1):
        if tag not in _WITH_AREA:
            unstored.append(f"<{tag[:40]}>")
            continue
        others = (*_SHAPE_FIELDS.others(values), *_NO_FIELDS.others(attributes, "attributes."))
        group = None if values.get("group_id", "") in ("", "0") else values["group_id"]
        try:
            if not values.get("label", "").strip():
                raise ValueError("it has no label")
            shape = Shape(values["label"], _figure(tag, values), group, others)
            found.append((shapes.number(values.get("z_order") or 0, "z_order"), shape))
        except ValueError as error:
            raise BadAnnotation(f"shape {place} of the image, a <{tag}>: {error}") from None
    return [shape for _, shape in sorted(found, key=lambda pair: pair[0])], tuple(unstored)


def _figure(tag: str, values: Mapping[str, str]) -> Figure:
    def numbers(*names: str) -> Iterator[float]:
        return (shapes.number(values.get(name), name) for name in names)

    degrees = shapes.number(values.get("rotation") or 0, "rotation")
    if tag == "box":
        return shapes.rectangle(Box(*numbers("xtl", "ytl", "xbr", "ybr")), degrees)
    if tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return shapes.ellipse(x, y, rx, ry, degrees)
    if tag == "polygon":
        pairs = (pair.partition(",") for pair in values.get("points", "").strip("; ").split(";"))
        return shapes.polygon([(shapes.number(x, "x"), shapes.number(y, "y")) for x, _, y in pairs])
    left, top, width, height = map(round, numbers("left", "top", "width", "height"))
    runs = [round(shapes.number(run, "rle")) for run in values.get("rle", "").split(",")]
    if sum(runs) == (width + 1) * (height + 1):  # Early exports left out the last row and column.
        width, height = width + 1, height + 1
    if min(runs) < 0 or min(width, height) < 1 or sum(runs) != width * height:
        raise ValueError(f"its rle doesn't cover its {width}×{height} pixels")
    return shapes.patch(left, top, width, height, runs=runs)
