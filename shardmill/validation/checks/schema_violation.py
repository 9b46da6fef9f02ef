"""Records that break the rules of --schema."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.messages import counted, listed
from shardmill.validation.checks.base import Check
from shardmill.validation.checks.schema_file import Range, Rule, Rules, parse_rules
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding, merge_evidence
from shardmill.validation.statistics import top

_ADVICE = "Mend the data, or the schema if the change is meant."
_Broken = tuple[str, NDArray[Any], Callable[[int], str]]  # The rule, its rows, a row's detail.


@dataclass
class SchemaViolation(Check):
    broken: dict[tuple[str, str], Evidence] = field(default_factory=dict)  # By feature and rule.
    absent: dict[tuple[str, str], Evidence] = field(default_factory=dict)  # By feature and split.
    unexpected: dict[str, Evidence] = field(default_factory=dict)
    strays: Counter[str] = field(default_factory=Counter)  # Values outside each domain.

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        if criteria.schema is None or criteria.quick:
            return
        rules = parse_rules(criteria.schema)
        for name in chunk.parsed.features.keys() - rules.features.keys():
            rows = np.flatnonzero(_has(name, chunk))
            evidence = chunk.evidence(rows, f"{name} is not in the schema")
            merge_evidence(self.unexpected, {name: evidence})
        for name, rule in rules.features.items():
            if (rule.min_fraction or rule.min_count) and rules.expects(name, chunk.split):
                lacks = ~_has(name, chunk)
                lacks[chunk.parsed.not_examples] = False  # They have a finding of their own.
                evidence = chunk.evidence(np.flatnonzero(lacks), f"{name} is missing")
                merge_evidence(self.absent, {(name, chunk.split): evidence})
            for key, rows, detail in self._broken(name, rule, chunk) if rule.is_checked else ():
                merge_evidence(self.broken, {(name, key): chunk.evidence(rows, detail)})

    def _broken(self, name: str, rule: Rule, chunk: DecodedChunk) -> Iterator[_Broken]:
        if (steps := chunk.parsed.step_lengths.get(name)) is not None:
            yield _wrong_steps(name, steps, rule)
        for kind, column in chunk.parsed.features.get(name, {}).items():
            lengths = pc.list_value_length(column).fill_null(-1).to_numpy()
            if rule.type not in (None, kind):
                yield _wrong_type(name, kind, lengths)
                continue
            yield _wrong_lengths(name, lengths, rule)
            if rule.domain is not None:
                values = column.flatten()
                places = np.flatnonzero(_outside(values, rule.domain))
                self.strays[name] += len(places)
                yield _holding(name, column, places)

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        if criteria.schema is None or criteria.quick:
            return
        rules = parse_rules(criteria.schema)
        yield from self._presence(splits, rules)
        yield from _together(self.unexpected, "Features that the schema doesn't list are there")
        for (name, key), evidence in sorted(self.broken.items()):
            rule = rules.features[name]
            seen = (s["features"][name] for s in splits.values() if name in s["features"])
            values = sum(feature.get("values", 0) for feature in seen)
            inside = values - self.strays[name]
            is_allowed = key == "domain" and _reaches(inside, values, rule.min_domain_mass)
            if evidence.count and not is_allowed:
                yield evidence.finding(
                    "schema_violation",
                    f"{name!r} breaks the schema in {counted(evidence.count, 'record')}: it "
                    f"should {_demand(key, rule)}, but {evidence.examples[0].detail} in the "
                    f"first. {_ADVICE}",
                )

    def _presence(self, splits: Splits, rules: Rules) -> Iterator[Finding]:
        """`min_fraction` holds for each split, and `min_count` for all of them together."""
        missing: dict[str, Evidence] = {}
        scarce = []
        for name, rule in rules.features.items():
            absent = {s: self.absent[name, s] for s in splits if (name, s) in self.absent}
            present = {s: splits[s]["records"] - lacking.count for s, lacking in absent.items()}
            total = sum(present.values())
            for split, lacking in absent.items():
                if not total or not _reaches(
                    present[split], splits[split]["records"], rule.min_fraction
                ):
                    merge_evidence(missing, {name: lacking})
            if 0 < total < rule.min_count and name not in missing:
                scarce.append(f"{name!r} in {total:,} and not {rule.min_count:,}")
        yield from _together(missing, "Features that the schema requires are missing")
        if scarce:
            yield Finding(
                "schema_violation",
                len(scarce),
                f"{counted(len(scarce), 'feature is', 'features are')} in fewer records than the "
                f"schema's min_count: {listed(scarce, 10)}. {_ADVICE}",
            )


def _reaches(part: int, whole: int, share: float) -> bool:
    """A schema holds its shares as float32, so 44 of 130 must reach 44/130 rounded up."""
    return part == whole if share >= 1 else bool(np.float32(part / max(whole, 1)) >= share)


def _together(by_feature: dict[str, Evidence], what: str) -> Iterator[Finding]:
    found = {name: evidence for name, evidence in sorted(by_feature.items()) if evidence.count}
    if found:
        each = (f"{name!r} in {counted(e.count, 'record')}" for name, e in found.items())
        together = Evidence.total(found.values())
        yield together.finding("schema_violation", f"{what}: {listed(each, 10)}. {_ADVICE}")


def _has(name: str, chunk: DecodedChunk) -> NDArray[np.bool_]:
    """As in TFDV, an empty list is there, with no values."""
    found = np.zeros(chunk.parsed.count, bool)
    for column in chunk.parsed.features.get(name, {}).values():
        found |= column.is_valid().to_numpy(zero_copy_only=False)
    return found


def _wrong_type(name: str, kind: str, lengths: NDArray[np.int64]) -> _Broken:
    return "type", np.flatnonzero(lengths >= 0), lambda _: f"{name} is {kind}"


def _wrong_lengths(name: str, lengths: NDArray[np.int64], rule: Rule) -> _Broken:
    least, most = rule.lengths
    rows = np.flatnonzero((lengths >= 0) & ((lengths < least) | (lengths > most)))
    return "length", rows, lambda row: f"{name} has {counted(int(lengths[row]), 'value')}"


def _wrong_steps(name: str, steps: pa.Array, rule: Rule) -> _Broken:
    least, most = rule.step_lengths
    lengths = steps.flatten().to_numpy()
    rows = np.unique(pc.list_parent_indices(steps).to_numpy()[(lengths < least) | (lengths > most)])

    def detail(row: int) -> str:
        step, n = next(
            pair for pair in enumerate(steps[row].as_py()) if not least <= pair[1] <= most
        )
        return f"step {step} of {name} has {counted(n, 'value')}"

    return "step", rows, detail


def _holding(name: str, column: pa.Array, places: NDArray[np.intp]) -> _Broken:
    """The rows that hold the values at these places of the flattened column."""
    rows, firsts = np.unique(pc.list_parent_indices(column).to_numpy()[places], return_index=True)
    values = column.flatten()

    def detail(row: int) -> str:
        value = values[int(places[firsts[np.searchsorted(rows, row)]])].as_py()
        return f"{name} holds {top.spelled(value) if isinstance(value, bytes) else value!r}"

    return "domain", rows, detail


def _outside(values: pa.Array, domain: Range | frozenset[bytes]) -> NDArray[np.bool_]:
    if values.type == pa.large_binary():
        encoded = values.dictionary_encode()
        fits = [_text_fits(value, domain) for value in encoded.dictionary.to_pylist()]
        outside: NDArray[np.bool_] = ~np.array(fits, bool)[encoded.indices.to_numpy()]
        return outside
    numbers = values.to_numpy()
    if isinstance(domain, frozenset):
        return np.ones(len(numbers), bool)
    outside = (numbers < domain.least) | (numbers > domain.most)
    if numbers.dtype.kind == "f":
        outside |= np.isnan(numbers) & (not domain.allows_nan)
        outside |= np.isinf(numbers) & (domain.whole or not domain.allows_infinity)
        outside |= (numbers != np.floor(numbers)) & domain.whole
    return outside


def _text_fits(value: bytes, domain: Range | frozenset[bytes]) -> bool:
    """TFDV gives a numeric domain to text that spells numbers."""
    if isinstance(domain, frozenset):
        return value in domain
    try:
        number = int(value) if domain.whole else float(value)
    except ValueError:
        return False
    if number != number:
        return domain.allows_nan
    is_allowed = domain.allows_infinity or abs(number) != math.inf
    return is_allowed and b"_" not in value and domain.least <= number <= domain.most


def _demand(key: str, rule: Rule) -> str:
    domain = rule.domain
    if key == "type":
        return f"be {rule.type}"
    if key in ("length", "step"):
        least, most = rule.lengths if key == "length" else rule.step_lengths
        count = counted(least, "value") if least == most else f"{_between(least, most)} values"
        return f"have {count}{' in each step' * (key == 'step')}"
    if isinstance(domain, Range):
        kind = "whole " if domain.whole else "" if domain.allows_infinity else "finite "
        limits = _between(domain.least, domain.most)
        nan = "" if domain.allows_nan else " and no NaN"
        return f"hold {kind}numbers{f' ({limits})' if limits else ''}{nan}"
    return f"be one of {listed(repr(top.spelled(value)) for value in sorted(domain or ()))}"


def _between(least: float, most: float) -> str:
    if most == math.inf:
        return "" if least == -math.inf else f"{least} or more"
    return f"at most {most}" if least == -math.inf else f"{least} to {most}"
