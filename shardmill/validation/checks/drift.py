"""What has changed since the report that --baseline names."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.messages import counted, listed
from shardmill.validation.checks.base import Check
from shardmill.validation.checks.baseline_file import baseline_splits
from shardmill.validation.checks.differences import (
    LEAST_SHARE,
    Mean,
    Shares,
    mean_moved,
    moved_share,
)
from shardmill.validation.checks.moving_on import moves_on
from shardmill.validation.checks.number_drift import of_numbers
from shardmill.validation.criteria import Criteria
from shardmill.validation.figures import FeatureFigures, ImageFigures, SplitFigures, Splits, Spread
from shardmill.validation.findings import Change, Finding
from shardmill.validation.roles import is_identifier
from shardmill.validation.statistics.top import lists_every_value

_LEAST_SIZE = 0.1  # Of the mean height, width or list length.
_LEAST_LEVEL = 0.05  # Of a channel's full scale.


class Drift(Check):
    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if criteria.baseline is None or criteria.quick:
            return
        baseline = baseline_splits(criteria.baseline)
        if changes := drifted(baseline, splits, criteria):
            yield drift_finding(changes)
        names = {n for split in (*baseline.values(), *splits.values()) for n in split["features"]}
        if unknown := sorted(criteria.ignore_drift - names):
            yield Finding(
                "unknown_feature",
                len(unknown),
                f"--ignore-drift names {listed(map(repr, unknown), 10)}, which neither the data "
                f"nor the baseline has. The features are {listed(map(repr, sorted(names)), 20)}.",
            )


def drift_finding(changes: Sequence[Change]) -> Finding:
    return Finding(
        "drift",
        len(changes),
        f"{counted(len(changes), 'feature')} drifted from the "
        f"baseline: {listed((f'{change.feature!r} {change.how}' for change in changes), 10)}. "
        # A copy, since the report of a failed --validate is deleted once a run publishes.
        "Find out what changed at the source, or if it is meant, make a copy of this report's "
        "folder the baseline.",
        changes=tuple(changes),
    )


def drifted(baseline: Splits, splits: Splits, criteria: Criteria) -> list[Change]:
    """The first change of each feature, from the first split that shows one.

    A split that the baseline lacks is compared with the baseline's largest.
    """
    baseline = {name: split for name, split in baseline.items() if split["records"]}
    splits = {name: split for name, split in splits.items() if split["records"]}
    if not baseline or not splits:
        return []
    changes: dict[str, Change] = {}

    def note(name: str, how: str, *sides: SplitFigures) -> None:
        old, new = (_only(name, side, name == _label(criteria)) for side in sides)
        changes.setdefault(name, Change(name, how, old, new))

    for name, how in (
        *_only_in(baseline, splits, "is gone"),
        *_only_in(splits, baseline, "is new"),
    ):
        note(name, how, _fullest(name, baseline), _fullest(name, splits))
    names = {name for split in splits.values() for name in split["features"]}
    identifiers = {
        n for n in names if any(is_identifier(n, s, criteria.roles) for s in (splits, baseline))
    }
    largest = max(baseline.values(), key=lambda split: split["records"])
    for split, new in splits.items():
        old = baseline.get(split, largest)
        found = list(_of_split(old, new, criteria, identifiers))
        if split in baseline:  # Another split may well lack its labels.
            found += _of_presence(old, new, {*old["features"]} ^ {*new["features"]})
        for name, how in found:
            note(name, f"in {split} ({how})", old, new)
    known = {name for split in baseline.values() for name in split["features"]}
    # A baseline may date from before folders were read as columns.
    ignored = (_partitions(criteria) - known) | criteria.ignore_drift
    if criteria.roles.class_name in ignored:  # The label's two features drift as one.
        ignored.add(_label(criteria))
    return [change for name, change in changes.items() if name not in ignored]


def _label(criteria: Criteria) -> str:
    return criteria.roles.label or criteria.roles.class_name or "label"


def _partitions(criteria: Criteria) -> set[str]:
    features = criteria.manifest.schema.features if criteria.manifest else {}
    return {name for name, feature in features.items() if feature.is_partition}


def _fullest(name: str, splits: Splits) -> SplitFigures:
    return max(splits.values(), key=lambda split: (name in split["features"], split["records"]))


def _only(name: str, split: SplitFigures, is_label: bool) -> SplitFigures:
    features = {name: split["features"][name]} if name in split["features"] else {}
    found: SplitFigures = {"records": split["records"], "features": features}
    if is_label and "classes" in split:
        found["classes"] = split["classes"]
    return found


def _only_in(these: Splits, those: Splits, how: str) -> Iterator[tuple[str, str]]:
    """Leaves out features so rare that the other side could lack them by chance."""
    mine, theirs = (sum(split["records"] for split in side.values()) for side in (these, those))
    known = {name for split in those.values() for name in split["features"]}
    for name in sorted({name for split in these.values() for name in split["features"]} - known):
        present = sum(
            s["features"][name]["present"] for s in these.values() if name in s["features"]
        )
        chance = (mine / (mine + theirs)) ** present  # That all who have it fall on this side.
        if present == mine or chance < 1e-4:
            yield name, how


def _of_split(
    old: SplitFigures, new: SplitFigures, criteria: Criteria, identifiers: set[str]
) -> Iterator[tuple[str, str]]:
    skipped = identifiers | _partitions(criteria)
    if "classes" in old and "classes" in new:  # By name, since a new class renumbers the ids.
        label = _label(criteria)
        skipped |= {label, criteria.roles.class_name or label}
        shares = (_shares(split["classes"], split["records"]) for split in (old, new))
        if label not in _partitions(criteria):
            yield from ((label, how) for how in _of_shares("class ", *shares))
    both = old["features"].keys() & new["features"].keys()
    for name in sorted(both):
        before, after = old["features"][name], new["features"][name]
        if before["present"] and after["present"]:
            if before["type"] != after["type"]:
                yield name, f"type {before['type']} → {after['type']}"
                continue
            yield from ((name, how) for how in _of_nan(before, after))
            is_label = name == _label(criteria)
            if name not in skipped and (is_label or not moves_on(name, before, after)):
                yield from ((name, how) for how in _of_values(before, after))
    yield from _of_presence(old, new, both)


def _of_presence(
    old: SplitFigures, new: SplitFigures, names: set[str]
) -> Iterator[tuple[str, str]]:
    def absence(split: SplitFigures, name: str) -> Shares:
        present = split["features"][name]["present"] if name in split["features"] else 0
        return Shares({name: max(1 - present / split["records"], 0)}, split["records"])

    for name in sorted(names):
        if move := moved_share(absence(old, name), absence(new, name)):
            yield name, f"present in {1 - move[1]:.0%} → {1 - move[2]:.0%}"


def _of_nan(*sides: FeatureFigures) -> Iterator[str]:
    """The null of a column of floats."""
    shares = (
        Shares({"NaN": side.get("nan", 0) / max(side.get("values", 0), 1)}, side["present"])
        for side in sides
    )
    if move := moved_share(*shares):
        yield f"NaN {move[1]:.0%} → {move[2]:.0%}"


def _of_values(old: FeatureFigures, new: FeatureFigures) -> Iterator[str]:
    # Sample sizes are records, not values: the values of one list aren't independent.
    records = old["present"], new["present"]
    if "image" in old and "image" in new:
        yield from _of_images(old["image"], new["image"])
    yield from of_numbers(old, new)
    if all(side.get("top") and "values" in side for side in (old, new)):
        yield from _of_shares("", _top_shares(old), _top_shares(new))
    if "lengths" in old and "lengths" in new:
        yield from _of_sizes("length", old["lengths"], new["lengths"], records)


def _of_images(old: ImageFigures, new: ImageFigures) -> Iterator[str]:
    counts = old["count"], new["count"]
    yield from _of_sizes("height", old["height"], new["height"], counts)
    yield from _of_sizes("width", old["width"], new["width"], counts)
    yield from _of_shares("channels ", *(_shares(s["channels"], s["count"]) for s in (old, new)))
    before, after = _channel_means(old), _channel_means(new)
    if len(before) == len(after) and any(
        mean_moved(a, b, _LEAST_LEVEL) for a, b in zip(before, after, strict=True)
    ):
        levels = ("/".join(f"{mean.value:.2f}" for mean in side) for side in (before, after))
        yield f"channel means {' → '.join(levels)}"


def _channel_means(image: ImageFigures) -> list[Mean]:
    own = image.get("per_image", {})
    pairs = zip(own.get("mean", image["mean"]), own.get("std", image["std"]), strict=False)
    return [Mean(mean, std, image["count"]) for mean, std in pairs]


def _of_sizes(what: str, old: Spread, new: Spread, counts: tuple[int, int]) -> Iterator[str]:
    def mean(sizes: Spread, count: int) -> Mean:
        # The widest spread that these three figures allow (the Bhatia–Davis inequality).
        variance = (sizes["max"] - sizes["mean"]) * (sizes["mean"] - sizes["min"])
        return Mean(sizes["mean"], math.sqrt(max(variance, 0)), count)

    if mean_moved(mean(old, counts[0]), mean(new, counts[1]), _LEAST_SIZE * old["mean"]):
        yield f"mean {what} {old['mean']:.4g} → {new['mean']:.4g}"


def _of_shares(what: str, *sides: Shares) -> Iterator[str]:
    if move := moved_share(*sides):
        value, before, after = move
        digits = 0 if abs(after - before) >= LEAST_SHARE else 2
        yield f"{what}{value!r} {before:.{digits}%} → {after:.{digits}%}"


def _shares(counts: Mapping[Any, int], records: int) -> Shares:
    total = sum(counts.values())
    return Shares({key: n / max(total, 1) for key, n in counts.items()}, min(records, total))


def _top_shares(feature: FeatureFigures) -> Shares:
    shares = {value: count / max(feature["values"], 1) for value, count in feature["top"]}
    unlisted = 0 if lists_every_value(feature) else min(shares.values())
    return Shares(shares, feature["present"], unlisted)
