"""Beam transforms for a pipeline of one's own.

pipeline | ReadSource("photos") | ResizeImages(224) | BuildExamples() | WriteShards("shards")
"""

from typing import TYPE_CHECKING, Any

from shardmill.transforms import coders  # noqa: F401 - registers them
from shardmill.transforms.examples import BuildExamples
from shardmill.transforms.images import ResizeImages
from shardmill.transforms.read import ReadSource
from shardmill.transforms.shards import ReadShards
from shardmill.transforms.write_shards import WriteShards

if TYPE_CHECKING:
    from shardmill.transforms.statistics import ComputeStatistics

__all__ = [
    "BuildExamples",
    "ComputeStatistics",
    "ReadShards",
    "ReadSource",
    "ResizeImages",
    "WriteShards",
]


def __getattr__(name: str) -> Any:
    """ComputeStatistics is imported late, or every conversion would load the checks."""
    if name != "ComputeStatistics":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shardmill.transforms.statistics import ComputeStatistics

    return ComputeStatistics
