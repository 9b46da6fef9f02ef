"""Summarizing a chunk in a helper process, and finding the image that brings one down."""

import contextlib
from typing import Any

from shardmill.errors import SurroundingsError
from shardmill.shards.model import Chunk
from shardmill.shards.parse import parse_examples
from shardmill.validation.pictures import decode_picture
from shardmill.validation.plan import Criteria
from shardmill.validation.shapes import each_value
from shardmill.validation.summary import Summary, summarize_chunk
from shardmill.workers import helpers, suspects


def summarize_in_helper(chunk: Chunk, plan: Criteria) -> tuple[Summary, list[tuple[int, Any]]]:
    with contextlib.suppress(helpers.HelperCrashed):
        return helpers.call(summarize_chunk, chunk, plan)
    seconds = suspects.seconds_for(chunk.records.nbytes)
    try:
        refused = {}
        for row, data in [] if plan.quick else helpers.call_fresh(seconds, _images, chunk, plan):
            name = f"{chunk.shard.path}, record {chunk.numbers[row]}"
            if data not in refused and (problem := _problem(name, data)):
                refused[data] = problem
        return helpers.call_fresh(seconds, summarize_chunk, chunk, plan, refused)
    except helpers.HelperCrashed as crash:
        first = f", from record {chunk.numbers[0]}" if len(chunk) else ""
        raise SurroundingsError(f"{chunk.shard.path}{first}: {crash}") from None


def _images(chunk: Chunk, plan: Criteria) -> list[tuple[int, bytes]]:
    parsed = parse_examples(chunk.records)
    names = (*plan.roles.images, *plan.roles.masks)
    return [image for name in names for image in each_value(parsed, name)]


def _problem(name: str, data: bytes) -> str | None:
    try:
        helpers.call(decode_picture, 0, data)
    except helpers.HelperCrashed:
        try:
            suspects.try_alone(name, data, decode_picture, lambda content: (0, content))
        except suspects.BadInput as fault:
            return fault.message
    return None
