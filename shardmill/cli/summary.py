"""The closing summary of `convert`."""

import json
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from shardmill import storage
from shardmill.config.option import flag_for
from shardmill.messages import as_lines, byte_size, counted, listed, printable
from shardmill.output.outcome import Outcome
from shardmill.records.batch import ON_PURPOSE
from shardmill.shards import names

_MOST_CLASSES = 12
_LISTED = ("fixes", "dedupe")  # The options that name each record they leave out.


def convert_summary(outcome: Outcome, output: str, dry_run: bool) -> str:
    return as_lines(_lines(outcome, output, dry_run))


def _lines(outcome: Outcome, output: str, dry_run: bool) -> Iterator[str]:
    records = counted(sum(outcome.splits.values()), "record")
    source = f"the source is {byte_size(outcome.source_bytes)}"
    if dry_run:
        yield f"Dry run: up to {records} would go to {output} ({source})."
        yield "Nothing was written, and no image or clip was decoded."
    else:
        shards = counted(sum(outcome.shards.values()), "shard")
        size = byte_size(outcome.stored_bytes)
        done = (
            f"{output} is up to date, with {records}"
            if outcome.is_unchanged
            else f"Wrote {records} to {output}"
        )
        yield f"{done}: {shards}, {size} ({source})."
        if outcome.reused:
            encoded = outcome.result().encoded
            yield f"Reused {outcome.reused:,} from earlier runs, and encoded {encoded:,}."
    yield ""
    yield from table(_counts(outcome))

    if outcome.grouped:
        rows, sequences = outcome.grouped["rows"], outcome.grouped["sequences"]
        yield ""
        yield f"Grouped {counted(rows, 'row')} into {counted(sequences, 'sequence')}."
        yield f"Their context is {listed(outcome.context, 12)}."
    faults = dict(outcome.dropped_boxes)
    unwanted = {option: faults.pop(option) for option in ON_PURPOSE if option in faults}
    if outcome.filtered or outcome.fixed or outcome.added or unwanted:
        yield ""
    for option, count in unwanted.items():
        yield f"{flag_for(option)} left out {counted(count, 'box', 'boxes')}."
    for option, count in outcome.filtered.items():
        is_listed = option in _LISTED and not dry_run
        where = f", listed in {storage.join(output, names.LEFT_OUT)}" if is_listed else ""
        noun = "row" if outcome.grouped and option == "where" else "record"
        yield f"{flag_for(option)} left out {counted(count, noun)}{where}."
    for done, count in outcome.fixed.items():
        yield f"--fixes {done} {counted(count, 'record')}."
    if outcome.added:
        yield f"--map added {counted(outcome.added, 'record')}."
    if outcome.rejected or outcome.skipped or outcome.reencoded or faults:
        yield ""
    if outcome.rejected:
        where = "" if dry_run else f", listed in {storage.join(output, names.REJECTS)}"
        total = sum(outcome.rejected.values())
        yield f"Rejected {counted(total, 'row') if outcome.grouped else f'{total:,}'}{where}:"
        for reason, count in Counter(outcome.rejected).most_common():
            such_as = ", such as" if count > 1 else ":"
            yield f"  {count:,} {reason}{such_as} {outcome.first_rejections[reason]}"
    if dropped := sum(faults.values()):
        boxes, where = counted(dropped, "box", "boxes"), storage.join(output, names.DROPPED_BOXES)
        yield f"Dropped {boxes} ({_each(faults)}), listed in {where}:"
        yield from (f"  {box}" for box in outcome.first_dropped)
        if rest := dropped - len(outcome.first_dropped):
            yield f"  and {rest:,} more"
    if outcome.skipped:
        yield f"Skipped {counted(sum(outcome.skipped.values()), 'file')}: {_each(outcome.skipped)}"
    if outcome.reencoded:
        images = counted(sum(outcome.reencoded.values()), outcome.noun)
        when = ", now or in earlier runs" if outcome.reused else ""
        yield f"Re-encoded {images}{when}: {_each(outcome.reencoded)}"

    if not dry_run:
        yield ""
        yield "Load it with:"
        yield f"  {_loading(outcome, output)}"


def _loading(outcome: Outcome, output: str) -> str:
    """The line for the tool that the container is chosen for."""
    split, container = next(iter(outcome.splits)), outcome.container
    if container == "tfrecord":
        pairs = ", as_supervised=True" if outcome.supervised else ""
        batch = ", batch_size=32" if outcome.stackable else ""
        return f'shardmill.load({_quoted(output)}, "{split}"{batch}{pairs})'
    read = f'shardmill.read({_quoted(output)}, "{split}")'
    if container == "arrayrecord":
        return f"grain.MapDataset.source({read})"
    # The other two open no store by themselves, and take these characters for a pattern.
    if "://" in output or re.search(r"[][{}*?$]|::", output):
        return read
    folder = posixpath.join(".", output)  # A bare name could be one of the Hub's, or a URL's start.
    if container == "parquet":
        return f'datasets.load_dataset({_quoted(folder)}, split="{split}")'
    count = outcome.shards[split]
    numbers = f"{{00000..{count - 1:05d}}}" if count > 1 else "00000"
    shards = posixpath.join(folder, f"{split}-{numbers}-of-{count:05d}.tar")
    decode = '.decode("pil")' if outcome.noun == "image" else ""
    return f"webdataset.WebDataset({_quoted(shards)}, shardshuffle=False){decode}"


def _quoted(path: str) -> str:
    """A byte that isn't UTF-8 is written as Python spells it in a path."""
    return json.dumps(path, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _counts(outcome: Outcome) -> list[list[str]]:
    """A column for each split, and a row for each of the largest classes."""
    totals = sum(map(Counter, outcome.classes.values()), Counter[str]())
    shown = sorted(name for name, _ in totals.most_common(_MOST_CLASSES))
    by_split = outcome.classes.values()
    # With boxes, the counts would otherwise be taken for those of the boxes.
    has_several = totals.total() > sum(outcome.splits.values())
    rows = [["records with" if has_several else "", *outcome.splits]]
    rows += [[name, *(f"{classes.get(name, 0):,}" for classes in by_split)] for name in shown]
    if rest := totals.keys() - shown:
        others = (f"{sum(classes.get(name, 0) for name in rest):,}" for classes in by_split)
        rows.append([f"({counted(len(rest), 'more class', 'more classes')})", *others])
    return [*rows, ["records", *(f"{count:,}" for count in outcome.splits.values())]]


def _each(counts: Mapping[str, int]) -> str:
    return listed((f"{count:,} {name}" for name, count in Counter(counts).most_common()), 8)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Names on the left and figures on the right, lined up."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        name, *gaps = (
            " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        yield "  " + "  ".join([row[0] + name, *map(str.__add__, gaps, row[1:])]).rstrip()


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
