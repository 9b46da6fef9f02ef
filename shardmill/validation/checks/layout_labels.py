"""Labels in the layouts where ids count from 1, and each id has one name of its own."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from shardmill.messages import as_text, counted
from shardmill.validation.checks.base import Check
from shardmill.validation.checks.labels import PairCounts
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Evidence, Finding
from shardmill.validation.shapes import lists

_IMAGENET_LABEL, _SYNSET = "image/class/label", "image/class/synset"
_WORDNET_ID = re.compile(r"n\d{8}")
_MOST_PAIRS = 50_000  # Beyond which names aren't compared with ids.

_Pair = tuple[int, str]


@dataclass
class LayoutLabels(Check):
    """Counts boxes, or in the imagenet layout images."""

    below_one: Evidence = field(default_factory=Evidence)
    unlisted: Evidence = field(default_factory=Evidence)  # Against the manifest's classes.
    pairs: PairCounts = field(default_factory=lambda: PairCounts(_MOST_PAIRS))
    has_boxes: bool = False

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        rows: dict[tuple[int, str | None], list[int]] = {}
        for row, label, name in _labels(chunk, criteria):
            rows.setdefault((label, name), []).append(row)
        self.has_boxes |= bool(rows) and not _is_imagenet(chunk, criteria)
        for (label, name), found in rows.items():
            wanted = criteria.labels[label] if 0 <= label < len(criteria.labels) else None
            said = f" ({name!r})" if name else ""
            if label < 1:
                detail, evidence = f"it has the id {label}{said}", self.below_one
            elif criteria.labels and wanted is None:
                detail, evidence = f"no class has the id {label}{said}", self.unlisted
            elif criteria.labels and name not in (None, wanted):
                detail = f"the id {label} is {wanted!r}, and the record says {name!r}"
                evidence = self.unlisted
            else:
                if name and not criteria.labels:
                    self.pairs.add((label, name), chunk, found)
                continue
            evidence.merge(replace(chunk.evidence(sorted(set(found)), detail), count=len(found)))

    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]:
        words = ("box has", "boxes have") if self.has_boxes else ("record has", "records have")
        if self.below_one.count:
            yield self.below_one.finding(
                "invalid_label",
                f"{counted(self.below_one.count, *words)} a class id below 1. In this layout 0 is "
                "the background, so readers ignore that class: count the ids from 1.",
            )
        wrong, pairs = Evidence().merge(self.unlisted), self.pairs.found
        for pair, detail in _clashes({pair: found.count for pair, found in pairs.items()}):
            wrong.merge(pairs[pair].with_detail(detail, criteria.roles.image))
        if wrong.count:
            yield wrong.finding(
                "invalid_label",
                f"{counted(wrong.count, *words)} a class id and name that don't go together. Each "
                "class needs one id and one name: write every shard with the same label map.",
            )


def _is_imagenet(chunk: DecodedChunk, criteria: Criteria) -> bool:
    """Others use `image/class/label` too, from 0. A list of classes is InvalidLabel's to apply."""
    has_synsets = _SYNSET in chunk.parsed.features
    return has_synsets and chunk.roles.label == _IMAGENET_LABEL and not criteria.labels


def _labels(chunk: DecodedChunk, criteria: Criteria) -> Iterator[tuple[int, int, str | None]]:
    """Each label's row, id and name."""
    if _is_imagenet(chunk, criteria):
        parsed = chunk.parsed
        both = zip(lists(parsed, _IMAGENET_LABEL), lists(parsed, _SYNSET, "bytes"), strict=True)
        for row, (ids, synsets) in enumerate(both):
            # A synset, because two of ImageNet's classes share the text "crane".
            if ids and synsets and _WORDNET_ID.fullmatch(synset := as_text(synsets[0])):
                yield row, ids[0], synset
    elif boxes := chunk.boxes:
        every = zip(boxes.rows.tolist(), boxes.labels, boxes.names, strict=True)
        yield from ((row, label, name) for row, label, name in every if label is not None)


def _clashes(counts: dict[_Pair, int]) -> Iterator[tuple[_Pair, str]]:
    """The pairs whose id or name is more often in another pair."""
    names: dict[int, str] = {}
    ids: dict[str, int] = {}
    for (label, name), _ in Counter(dict(sorted(counts.items()))).most_common():
        usual_name, usual_id = names.setdefault(label, name), ids.setdefault(name, label)
        if usual_id != label:
            yield (label, name), f"{name!r} has the id {label} here, and {usual_id} elsewhere"
        elif usual_name != name:
            yield (label, name), f"the id {label} is {name!r} here, and {usual_name!r} elsewhere"
