"""The keypoints of a record's boxes, as the arrays that a user's code sees, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.errors import DataError
from shardmill.imaging.geometry import Box
from shardmill.imaging.orientation import upright_box
from shardmill.imaging.settings import Size
from shardmill.records.annotations import POINT, POINT_TYPES, VISIBILITIES
from shardmill.steps.boxes import FARTHEST

FIELDS = (*POINT_TYPES, "keypoint_count")
_POINTS, _NAMES = "box_keypoints", "box_keypoint_name"


def to_keys(boxes: Sequence[Mapping[str, Any]], kind: pa.StructType, turn: int) -> dict[str, Any]:
    """`boxes` are a row of BOXES, on pixels that have the EXIF orientation `turn`."""
    if "keypoint_x" not in kind.names:
        return {}
    shape = len(boxes), kind.field("keypoint_x").type.list_size

    def array(name: str, dtype: type) -> Any:
        return np.array([box[name] for box in boxes], dtype).reshape(shape)

    xs, ys, marks = (array(name, float) for name in POINT)
    xs, ys = upright_box(Box(xs, ys, xs, ys), Size(1, 1), turn)[:2]
    found = {_POINTS: np.stack([xs, ys, marks], axis=-1) * (marks > 0)[..., None]}
    return found | ({_NAMES: array("keypoint_name", str)} if "keypoint_name" in kind.names else {})


def take_columns(record: dict[str, Any], boxes: int) -> dict[str, pa.Array]:
    """Takes the keypoints out of the record, as fields of BOXES. A DataError names a wrong key."""
    given, names = record.pop(_POINTS, None), record.pop(_NAMES, None)
    if given is None:
        return {}
    points = _array(_POINTS, given, float)
    if points.shape in ((boxes, 0), (boxes, 0, 3)) or (not boxes and points.shape == (0,)):
        return {}
    if points.ndim == 3 and len(points) != boxes:
        keys = f"{_POINTS!r} and {_NAMES!r}" if names is not None else repr(_POINTS)
        raise DataError(
            f"{_POINTS!r} must be {boxes}×K×3, like 'boxes', but has {len(points)} rows. Keep the "
            f"same rows of {keys} as of 'boxes', as in record[{_POINTS!r}] = "
            f"record[{_POINTS!r}][keep]. To store no keypoints, del record[{_POINTS!r}]."
        )
    if points.ndim != 3 or points.shape[::2] != (boxes, 3):
        raise DataError(
            f"{_POINTS!r} must be {boxes}×K×3: for each box, each point's x, y and visibility. "
            f"It has the shape {points.shape}."
        )
    if not np.isin(points[..., 2], VISIBILITIES).all():
        raise DataError(f"In {_POINTS!r}, a point's third number is its visibility: 0, 1 or 2.")
    labelled = points[points[..., 2] > 0, :2]
    if (farthest := np.abs(labelled[np.isfinite(labelled)]).max(initial=0)) > FARTHEST:
        raise DataError(
            f"{_POINTS!r} go from 0 to 1, but hold {farthest:g}. Divide pixels by the image's size."
        )
    arrays = {name: points[..., n] for n, name in enumerate(POINT)}
    if names is not None:
        arrays["keypoint_name"] = names = _array(_NAMES, names, str)
        if names.shape != points.shape[:2] and (names.size or boxes):
            raise DataError(
                f"{_NAMES!r} must have the shape {points.shape[:2]}, as {_POINTS!r} has, "
                f"and not {names.shape}."
            )
    columns = {
        name: pa.FixedSizeListArray.from_arrays(
            pa.array(values.ravel()).cast(POINT_TYPES[name]), points.shape[1]
        )
        for name, values in arrays.items()
    }
    return columns | {"keypoint_count": pa.array((points[..., 2] > 0).sum(axis=1), pa.int64())}


def _array(key: str, value: Any, dtype: type) -> Any:
    try:
        return np.array(value, dtype)
    except (TypeError, ValueError):
        held = "numbers" if dtype is float else "text"
        raise DataError(f"{key!r} must hold {held}, and equally many for each box.") from None
