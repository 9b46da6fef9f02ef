"""The warning for splits that end up without some class."""

from collections import Counter
from collections.abc import Iterator, Mapping

from shardmill.config.convert import ConvertOptions
from shardmill.messages import listed
from shardmill.output.tally import Tally
from shardmill.steps.sample import UNSAMPLED


def missing_classes(tally: Tally, options: ConvertOptions, is_converted: bool) -> str | None:
    """`is_converted` is false for WriteShards, whose options are spelt as in Python."""
    if options.validate and not options.dry_run:  # It has a finding of its own.
        return None
    unsampled = {name: set(tally.noted(UNSAMPLED.format(split=name))) for name in tally.splits}
    # A split with no class at all is unlabelled, as a test split often is.
    found = {n: s.classes for n, s in tally.sorted_splits().items() if s.classes or unsampled[n]}
    every = set[str]().union(*found.values(), *unsampled.values())
    lacking = {name: lacks for name, has in found.items() if (lacks := every - has.keys())}
    if not lacking:
        return None
    each = [f"{name} lacks {listed(map(repr, sorted(c)), 3)}" for name, c in lacking.items()]
    rest = [f"and {len(each) - 3:,} more splits lack some"] if len(each) > 3 else []
    advice = " ".join(_advice(lacking, unsampled, tally, options, is_converted))
    return f"Some classes are missing from a split: {'; '.join(each[:3] + rest)}. {advice}"


def _advice(
    lacking: Mapping[str, set[str]],
    unsampled: Mapping[str, set[str]],
    tally: Tally,
    options: ConvertOptions,
    is_converted: bool,
) -> Iterator[str]:
    shares = options.splits or {}
    divided = sum((s.classes for name, s in tally.splits.items() if name in shares), Counter[str]())
    # A group may hold all of a class, and a record with boxes has no one class.
    can_stratify = not (options.group_by or tally.schema.name_of("box_class_name"))

    def remedy(split: str, name: str) -> str:
        if name in unsampled[split]:
            return "sample"
        return "stratify" if can_stratify and divided[name] * shares.get(split, 0) >= 1 else "add"

    remedies = {remedy(split, name) for split, names in lacking.items() for name in names}
    if "sample" in remedies:
        yield "A larger --sample keeps more classes."
    if "stratify" in remedies and options.stratify:
        flag = "--overwrite" if is_converted else "overwrite=True"
        yield f"Rejects take up a share too. Mend or remove any, and pass {flag} to divide anew."
    elif "stratify" in remedies:
        flags = "--stratify --overwrite" if is_converted else "stratify=True, overwrite=True"
        yield f"Pass {flags} to divide each class between the splits."
    if "add" in remedies:
        of = "groups" if options.group_by else "records"
        drop = ", or leave it out with --drop-classes" if is_converted else ""
        yield f"Where a class has too few {of} for every split, add some{drop}."
