"""One run of `inspect`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from shardmill import storage
from shardmill.config.inspect import InspectOptions
from shardmill.errors import DataError, UsageError
from shardmill.inspection.model import Inspection, ShownRecord, SplitSize
from shardmill.inspection.picking import Picked, pick
from shardmill.inspection.values import show, show_values
from shardmill.messages import as_text, counted
from shardmill.records.schema import Schema
from shardmill.shards.described import stated_labels, with_stated
from shardmill.shards.dicts import describe_fault, one_split, split_names, stored_records
from shardmill.shards.infer import Profile
from shardmill.shards.locate import find_dataset
from shardmill.shards.model import Dataset, Location, ShardFile
from shardmill.shards.survey import survey
from shardmill.validation.roles import roles_in

COUNTED_BYTES = 64 * 2**20  # Of a split with no manifest: about a second of reading.
_PRINTED, _DRAWN = 3, 24
_MOST_WARNINGS = 20

Splits = dict[str, list[ShardFile]]


def inspect_dataset(location: Location, options: InspectOptions) -> Inspection:
    dataset = one_split(find_dataset(location), options.split)
    names = [options.split] if options.split else split_names(dataset)
    splits = {name: [shard for shard in dataset.shards if shard.split == name] for name in names}
    warnings = [*dataset.warnings, *(f"{describe_fault(fault)}." for fault in dataset.faults)]
    sizes, schema = _measure(dataset, splits, warnings)
    roles = roles_in(dataset)
    schema = replace(schema, labels=schema.labels or stated_labels(dataset.described, roles.label))
    if (options.sheet or options.extract) and not roles.main:
        flag = "--sheet" if options.sheet else "--extract"
        raise UsageError(
            f"{flag} needs images or clips, and no feature of {dataset.location} holds any."
        )

    def picked(default: int | None) -> Iterator[Picked]:
        count = default if options.index is None else 1
        count = count if options.limit is None else options.limit
        for shards in splits.values():
            yield from pick(shards, options.index or 0, count, roles, warnings)

    known = len(warnings)
    # With images to look at, the records would only push the summary off the screen.
    is_quiet = (options.sheet or options.extract) and options.index is None
    records = [] if is_quiet else [r for part in picked(_PRINTED) for r in _records(part, schema)]
    if options.index is not None and options.limit != 0 and not records:
        _refuse_index(dataset, options.index, sizes, warnings[known:])

    sheet = storage.resolve(options.sheet) if options.sheet else None
    folder = storage.resolve(options.extract) if options.extract else None
    extracted = 0
    if folder:
        from shardmill.inspection.extract import extract_images

        extracted = extract_images(picked(None), schema, folder, warnings)
    if sheet:
        from shardmill.inspection.sheet import draw_sheet

        storage.write(sheet, [draw_sheet(picked(_DRAWN), schema, dataset.manifest)])
    warnings = list(dict.fromkeys(warnings))
    if len(warnings) > _MOST_WARNINGS:
        more = len(warnings) - _MOST_WARNINGS
        warnings[_MOST_WARNINGS:] = [f"{more:,} more. `shardmill validate` lists all the damage."]
    name, noun = as_text(dataset.location), "file" if roles.sounds else "image"
    return Inspection(name, sizes, schema, records, warnings, sheet, folder, extracted, noun)


def _measure(
    dataset: Dataset, splits: Splits, warnings: list[str]
) -> tuple[dict[str, SplitSize], Schema]:
    sizes, profiles = {}, []
    for name, shards in splits.items():
        if dataset.manifest:
            records: int | None = sum(shard.listed.records for shard in shards if shard.listed)
            warnings += [
                f"{shard.name} has {shard.size:,} bytes, not the listed {shard.listed.bytes:,}."
                for shard in shards
                if shard.listed and shard.listed.bytes != shard.size
            ]
        else:
            found = survey(shards, COUNTED_BYTES)
            records = found.records if found.is_whole else None
            profiles.append(found.profile)
            if found.damaged is not None:
                warnings.append(f"{describe_fault(found.damaged.faults[0])}.")
            if not found.is_whole:
                warnings.append(
                    f"{name} is large, so its features come from {counted(found.records, 'record')}"
                    ". `shardmill validate` reads and counts them all."
                )
        sizes[name] = SplitSize(records, len(shards), sum(shard.size for shard in shards))
    if dataset.manifest:
        return sizes, dataset.manifest.schema
    profile = reduce(Profile.merge, profiles)
    if profile.not_examples:
        warnings.append(f"{counted(profile.not_examples, 'record')} can't be read as Examples.")
    warnings += [
        f"{name} changes type between records: {', '.join(kinds)}."
        for name, kinds in profile.mixed_types().items()
    ]
    return sizes, with_stated(profile.schema(), dataset.described)


def _records(part: Picked, schema: Schema) -> Iterator[ShownRecord]:
    chunk, parsed = part.chunk, part.chunk.parsed
    for row, stored in enumerate(stored_records(parsed)):
        steps = {
            name: found[row].as_py()
            for name, found in parsed.step_lengths.items()
            if found[row].is_valid
        }
        yield ShownRecord(
            chunk.shard.split,
            part.indices[row],
            chunk.shard.name,
            int(chunk.numbers[row]),
            show_values(stored, steps, schema),
            show(chunk.records[row].as_py()) if row in parsed.not_examples else None,
        )


def _refuse_index(
    dataset: Dataset, index: int, sizes: dict[str, SplitSize], damage: list[str]
) -> None:
    if damage:
        raise DataError(f"{dataset.location} has no whole record {index:,}. {damage[0]}")
    counts = [f" {name} has {s.records:,}." for name, s in sizes.items() if s.records is not None]
    raise UsageError(
        f"--index {index}: {dataset.location} has no such record, counting from 0.{''.join(counts)}"
    )
