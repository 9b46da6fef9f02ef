"""The Step seam: what is done to records between reading them and building their Examples."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol

from shardmill.config.convert import ConvertOptions
from shardmill.imaging.settings import ImageSettings
from shardmill.media import CODECS, codec_named
from shardmill.records.batch import Batch
from shardmill.steps.boxes import BoxStep
from shardmill.steps.images import ResizeStep
from shardmill.steps.layouts import wanted_fields
from shardmill.steps.masks import MaskStep
from shardmill.steps.media import CodecStep
from shardmill.steps.small_boxes import DropSmallBoxes


class Step(Protocol):
    """It is pickled for the workers. A batch whose schema has nothing for it passes unchanged."""

    def __call__(self, batch: Batch) -> Iterable[Batch]:
        """A bad record becomes a rejection. Those that the batch came with are passed on once."""

    @property
    def fingerprint(self) -> object:
        """What a rerun compares, by `ascii`. It differs wherever the same input's result could."""


def steps_for(options: ConvertOptions, layout: str = "default", media: str = "image") -> list[Step]:
    """In the order in which they run. The first is the media step."""
    if step := codec_step(options, media):
        return [step]
    return image_steps(options.images, wanted_fields(layout, options.features), options.min_box)


def codec_step(options: ConvertOptions, media: str) -> CodecStep | None:
    codec = codec_named(media) if media in CODECS else None
    return CodecStep(codec.of(options), tuple(codec.versions())) if codec else None


def image_steps(
    settings: ImageSettings, wanted: Collection[str] = (), min_box: float | None = None
) -> list[Step]:
    """Boxes and masks come after the image, so that a reused one gets today's annotation."""
    small = [DropSmallBoxes(min_box)] if min_box else []
    return [ResizeStep(settings, frozenset(wanted)), BoxStep(settings), *small, MaskStep(settings)]


def apply_steps(batch: Batch, steps: Sequence[Step]) -> Iterator[Batch]:
    """Depth first, so that each step holds one batch at a time."""
    if not steps:
        yield batch
        return
    for result in steps[0](batch):
        yield from apply_steps(result, steps[1:])
