"""Classes that are rare, or absent from a split. The labels themselves are judged in labels.py."""

from collections.abc import Iterator

from shardmill.messages import counted, listed
from shardmill.validation.checks.base import Check
from shardmill.validation.criteria import Criteria
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Finding

_IMBALANCE = 10  # The largest class over a rare one.

_Counts = dict[str, dict[str, int]]  # By split, then by class.


class ClassBalance(Check):
    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if counts := _labelled_splits(splits, criteria):
            yield from _imbalance(counts)
            advice = "add some, or where --splits made the splits, add --stratify --overwrite"
            yield from _missing(counts, set(filter(None, criteria.labels)), advice)
        elif counts := _splits_with_boxes(splits):
            # A label map often lists classes that no box has, so only those in use are missed.
            yield from _imbalance(counts)
            yield from _missing(counts, set(), "add images that show it")


def _splits_with_boxes(splits: Splits) -> _Counts:
    counts = {}
    for split, figures in sorted(splits.items()):
        classes = figures["boxes"]["classes"] if "boxes" in figures else {}
        # An id below 1 is an invalid label, and no class.
        if found := {n: each["records"] for n, each in classes.items() if n not in ("0", "-1")}:
            counts[split] = found
    return counts


def _labelled_splits(splits: Splits, criteria: Criteria) -> _Counts:
    known, counts = set(criteria.labels), {}
    for split, figures in sorted(splits.items()):
        classes = figures.get("classes", {})
        # An id that the manifest doesn't list is an invalid label, and no class.
        found = {name: n for name, n in classes.items() if n and (not known or name in known)}
        if found and (known or set(found) != {"-1"}):
            counts[split] = found
    return counts


def _imbalance(counts: _Counts) -> Iterator[Finding]:
    """Of the largest split alone, which is the one trained on. A small one is uneven by chance."""
    split = max(counts, key=lambda split: sum(counts[split].values()))
    by_size = sorted(counts[split].items(), key=lambda pair: (pair[1], pair[0]))
    largest, most = by_size[-1]
    if rare := [f"{name!r} ({n:,})" for name, n in by_size if n * _IMBALANCE <= most]:
        yield Finding(
            "class_imbalance",
            len(rare),
            f"In {split}, {counted(len(rare), 'class has', 'classes have')} at most a tenth of the "
            f"{most:,} records of {largest!r}: {listed(rare)}. Weight or resample the classes, "
            "and score each class on its own.",
        )


def _missing(counts: _Counts, known: set[str], advice: str) -> Iterator[Finding]:
    every = known.union(*counts.values())
    lacking = {split: sorted(every - found.keys()) for split, found in counts.items()}
    if absent := {name for names in lacking.values() for name in names}:
        each = [f"{split} lacks {listed(map(repr, n), 3)}" for split, n in lacking.items() if n]
        yield Finding(
            "missing_class",
            len(absent),
            f"{counted(len(absent), 'class is', 'classes are')} missing from a split: "
            f"{'; '.join(each[:5])}. A class can't be learnt or scored where it has no records: "
            f"{advice}.",
        )
