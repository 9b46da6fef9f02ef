"""How annotations travel in a batch, from their source to the steps after the image step."""

import os
import pickle
import zlib
from collections.abc import Mapping, Sequence

import pyarrow as pa

from shardmill.imaging.frames import Frame
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.records.annotations import AnnotatedImage
from shardmill.records.batch import Batch


def carrying(images: Sequence[AnnotatedImage], ids: Mapping[str, int]) -> dict[str, pa.Array]:
    """Fields that are in no schema, and so can't be stored."""
    labels = [[ids.get(box.class_name) for box in image.boxes] for image in images]
    return {
        "annotation": pa.array(map(_packed, images), pa.large_binary()),
        "annotation_labels": pa.array(labels, pa.list_(pa.int64())),
        "mask_file": pa.array([i.mask and os.fsencode(i.mask) for i in images], pa.binary()),
    }


def annotations_of(batch: Batch) -> list[AnnotatedImage]:
    return [pickle.loads(zlib.decompress(data)) for data in batch.fields["annotation"].to_pylist()]


def _packed(image: AnnotatedImage) -> bytes:
    """Small, since the local runner holds a whole shuffle in memory."""
    return zlib.compress(pickle.dumps(image), 1)


def upright_frames(batch: Batch, settings: ImageSettings) -> list[Frame]:
    """Each row's frame, whatever size its annotation states."""
    columns = (
        batch.fields[n].to_pylist() for n in ("source_width", "source_height", "orientation")
    )
    return [
        Frame(Size(width, height), orientation, settings)
        for width, height, orientation in zip(*columns, strict=True)
    ]


def frames_of(batch: Batch, settings: ImageSettings) -> list[Frame]:
    """Each row's frame. The box step has rejected the rows whose stated size is wrong."""
    return list(map(frame_of, annotations_of(batch), upright_frames(batch, settings)))


def frame_of(image: AnnotatedImage, upright: Frame) -> Frame:
    """Raises WrongSize, unless there is no box that a wrong size could misplace."""
    return upright.stating(image.stated_size if image.boxes else None)
