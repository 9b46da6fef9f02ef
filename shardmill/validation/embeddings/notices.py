"""From the working files of vectors to the notices `suspect_label` and `outlier`."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from shardmill import messages
from shardmill.errors import UsageError
from shardmill.messages import counted
from shardmill.validation.criteria import Criteria
from shardmill.validation.embeddings.scores import OUTLIER, SUSPECT, Array, Block, Scorer
from shardmill.validation.embeddings.vectors import Embedded
from shardmill.validation.findings import MOST_EXAMPLES, Example, Finding
from shardmill.validation.flags import write_flags

_FEWEST_RECORDS = 20
_SMALLEST_CLASS = 5
_MOST_CLASSES = 20_000  # Each record is compared with every one.
_MOST_DIMENSIONS = 1536  # The covariance has the square of this.


@dataclass
class _Notice:
    criteria: Criteria
    count: int = 0
    flags: list[str] = field(default_factory=list)
    best: list[tuple[float, str, Example]] = field(default_factory=list)

    def add(
        self,
        rows: pa.RecordBatch,
        scores: Array,
        details: Sequence[str],
        values: Sequence[str] | None = None,
    ) -> None:
        if not len(rows):
            return
        self.count += len(rows)
        places = rows.select(["shard", "record", "offset", "id"]).to_pydict()
        if self.criteria.report:
            more = {"score": scores, "detail": details, "value": values}
            self.flags.append(write_flags(self.criteria.scratch, len(rows), **places, **more))
        image = self.criteria.roles.image
        self.best += (
            (-score, id, Example(shard, record, offset, None, detail, image))
            for score, detail, shard, record, offset, id in zip(
                scores, details, *places.values(), strict=True
            )
        )
        self.best = heapq.nsmallest(
            MOST_EXAMPLES, self.best, key=lambda one: (*one[:2], one[2].sort_key())
        )

    def findings(self, code: str, message: str) -> list[Finding]:
        examples = tuple(example for *_, example in self.best)
        finding = Finding(code, self.count, message, examples, flags=tuple(self.flags))
        return [finding] if self.count else []


def find_notices(embedded: Embedded, criteria: Criteria) -> list[Finding]:
    length, classes = _usual_length(embedded, criteria), _judged_classes(embedded)
    names = dict(sorted(embedded.names, key=lambda pair: (embedded.names[pair], pair)))
    spelled = [names.get(label, label) for label in classes]

    def blocks() -> Iterator[Block]:
        return (_block(rows, length, classes)[0] for rows in embedded.batches())

    scorer = None
    if (usable := sum(len(block.hashes) for block in blocks())) >= _FEWEST_RECORDS:
        scorer = Scorer(blocks, len(classes))
    else:
        messages.warn(
            f"Wrong labels and outliers weren't looked for: that takes {_FEWEST_RECORDS} records "
            f"with a finite embedding, and this data has {usable}."
        )
    suspects, outliers, unusable = _Notice(criteria), _Notice(criteria), 0
    for rows in embedded.batches():
        block, is_usable = _block(rows, length, classes)
        faulty = rows.filter(~is_usable)
        faults = [_fault(size, length) for size in faulty["vector"].value_lengths().to_pylist()]
        outliers.add(faulty, np.ones(len(faulty)), faults)
        unusable += len(faulty)
        if not scorer or not is_usable.any():
            continue
        scores, rows = scorer.score(block), rows.drop_columns("vector").filter(is_usable)
        is_far = scores.outlier >= OUTLIER
        details = ["it is unlike the other records"] * int(is_far.sum())
        outliers.add(rows.filter(is_far), scores.outlier[is_far], details)
        is_wrong = (scores.wrong >= SUSPECT) & ~is_far  # An outlier is like no class.
        likely = [spelled[n] for n in scores.likely[is_wrong]]
        details = [
            f"it is labelled {spelled[given]!r}, and looks like {name!r}"
            for given, name in zip(block.classes[is_wrong], likely, strict=True)
        ]
        suspects.add(rows.filter(is_wrong), scores.wrong[is_wrong], details, likely)
    return [
        *suspects.findings(
            "suspect_label",
            f"{counted(suspects.count, 'record')} may have the wrong label. Review the highest "
            "scores first, and relabel what is wrong.",
        ),
        *outliers.findings(
            "outlier", _outlier_message(outliers.count - unusable, unusable, length)
        ),
    ]


def _outlier_message(far: int, unusable: int, length: int) -> str:
    unlike = (
        f"{counted(far, 'record')} may not belong with the rest. Review, and drop what doesn't."
    )
    unjudged = (
        f"{counted(unusable, 'record')} can't be judged, for want of an embedding of "
        f"{counted(length, 'finite number')}."
    )
    return " ".join(text for text, count in ((unlike, far), (unjudged, unusable)) if count)


def _fault(size: int | None, length: int) -> str:
    if not size:
        return "it has no embedding"
    if size != length:
        return f"its embedding has {counted(size, 'number')}, not {length:,}"
    return "its embedding holds NaN or infinity"


def _usual_length(embedded: Embedded, criteria: Criteria) -> int:
    lengths, name = embedded.lengths, criteria.embeddings
    if not lengths and name:
        raise UsageError(f"--embeddings {name}: no record has numbers in a feature of that name.")
    if not lengths:
        raise UsageError("--model found no image to decode. For other records, use --embeddings.")
    length = max(lengths, key=lambda length: (lengths[length], length))
    if 2 * lengths[length] <= lengths.total():
        raise UsageError(
            f"--embeddings {name}: its lists have from {min(lengths):,} to {max(lengths):,} "
            "numbers. Name a feature that has the same length in every record."
        )
    return length


def _judged_classes(embedded: Embedded) -> dict[str, int]:
    """Numbered by name. Warns of the labels that are left unchecked."""
    counts = embedded.labels
    largest = heapq.nsmallest(_MOST_CLASSES, counts, key=lambda label: (-counts[label], label))
    judged = sorted(label for label in largest if counts[label] >= _SMALLEST_CLASS)
    rare = counts.total() - sum(counts[label] for label in judged)
    reasons = {"several labels": embedded.several_labels, "too rare a class": rare}
    if len(judged) == 1:
        reasons["no other class to compare with"] = counts[judged[0]]
    if told := [f"{counted(n, 'record')} with {why}" for why, n in reasons.items() if n]:
        messages.warn(f"Wrong labels weren't looked for in {', or '.join(told)}.")
    return {label: number for number, label in enumerate(judged)}


def _block(rows: pa.RecordBatch, length: int, classes: Mapping[str, int]) -> tuple[Block, Array]:
    """The rows that have a usable vector, and which those are."""
    is_usable = rows["vector"].value_lengths().fill_null(0).to_numpy() == length
    values = rows["vector"].filter(is_usable).flatten()
    vectors = values.to_numpy(zero_copy_only=False).reshape(-1, length)
    is_finite = np.isfinite(vectors).all(axis=1)
    is_usable[is_usable] = is_finite
    numbers = np.array([classes.get(label, -1) for label in rows["label"].to_pylist()], np.intp)
    hashes = rows["hash"].to_numpy()
    return Block(_folded(vectors[is_finite]), numbers[is_usable], hashes[is_usable]), is_usable


def _folded(vectors: Array) -> Array:
    """A count sketch of long vectors, which keeps their distances nearly as they are."""
    length = vectors.shape[1]
    if length <= _MOST_DIMENSIONS:
        return vectors
    signed = vectors * np.random.default_rng(0).choice([-1.0, 1.0], length)
    return np.add.reduceat(signed, np.arange(_MOST_DIMENSIONS) * length // _MOST_DIMENSIONS, axis=1)
