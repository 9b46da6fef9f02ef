"""How likely a label is to be wrong, and how far a vector lies from the rest.

Each class is a Gaussian, and all share one covariance: linear discriminant analysis. That needs
only sums, so it is fitted as the vectors stream by, in any order. And a record's own share can be
taken out again exactly, so none vouches for itself.

An outlier is far from every class, and from its neighbours in a sample of the records.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SUSPECT = 0.2  # The chance of being wrong from which a label is worth a look.
OUTLIER = 0.5
_SAMPLE = 2048  # Records, which set the scales and stand in for the rest as neighbours.
_CROWD = 0.015  # A smaller share of the records is no company for one another.
_MOST_CELLS = 2**21  # Of records × classes, or records × neighbours, at a time.
_FARTHEST = 8  # In usual distances from the centre. One wild vector must not set the covariance.
_LENGTH_WEIGHT = 0.5
_SHRINKAGE = 0.3  # Of the mean variance, added in every direction.
_DEVIATIONS = 5  # How far out an outlier is, in robust standard deviations of the log distance.
_LEAST_DEVIATION = 0.08


class Block(NamedTuple):
    vectors: Array
    classes: Array  # From 0, and -1 for a record whose label is not judged.
    hashes: Array


class Scores(NamedTuple):
    wrong: Array  # The chance that the label is.
    likely: Array  # The likeliest other class.
    outlier: Array  # From 0 to 1.


class Scorer:
    """Reads `blocks` twice. Memory grows with the classes and dimensions, not the records."""

    def __init__(self, blocks: Callable[[], Iterable[Block]], class_count: int) -> None:
        sample = _sample(blocks())
        self._centre = np.median(_polar(sample.vectors), axis=0)
        radii = np.linalg.norm(_polar(sample.vectors) - self._centre, axis=1)
        self._radius = float(np.median(radii[radii > 0])) if radii.any() else 1.0
        self._step = max(1, _MOST_CELLS // max(class_count, _SAMPLE))
        self._neighbours = np.concatenate([vectors for vectors, _ in self._pieces(sample)])
        self._fit(blocks(), class_count)
        self._calibrate(sample)

    def score(self, block: Block) -> Scores:
        parts = [self._score(*piece) for piece in self._pieces(block)]
        wrong, likely, outlier = map(np.concatenate, zip(*parts, strict=True))
        # The digits beyond these depend on the order of the sums.
        return Scores(wrong.round(5), likely, outlier.round(5))

    def _pieces(self, block: Block) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(block.classes), self._step):
            rows = slice(start, start + self._step)
            vectors = (_polar(block.vectors[rows]) - self._centre) / self._radius
            vectors /= np.maximum(1, np.sqrt(_squares(vectors)) / _FARTHEST)[:, None]
            yield vectors, block.classes[rows]

    def _fit(self, blocks: Iterable[Block], class_count: int) -> None:
        """The records of class -1 make a last group, which only adds to the covariance."""
        size = len(self._centre)
        counts, sums = np.zeros(class_count + 1), np.zeros((class_count + 1, size))
        scatter = np.zeros((size, size))
        for vectors, classes in (piece for block in blocks for piece in self._pieces(block)):
            np.add.at(counts, classes, 1)
            order = np.argsort(classes)
            present, starts = np.unique(classes[order], return_index=True)
            sums[present] += np.add.reduceat(vectors[order], starts)
            scatter += vectors.T @ vectors
        means = sums / np.maximum(counts, 1)[:, None]
        scatter -= sums.T @ means
        total = counts.sum()
        # The fewer the records for each dimension, the less their covariance is believed.
        ridge = max(np.trace(scatter) / size, 1e-9 * total) * (_SHRINKAGE + size / total)
        variances, axes = np.linalg.eigh(scatter)
        self._whiten = axes * np.sqrt(total / (np.maximum(variances, 0) + ridge))
        self._means, self._counts, self._total = means @ self._whiten, counts, total
        self._centres = means[:-1]
        self._shares = np.maximum(counts[:-1], 1) / max(counts[:-1].sum(), 1)

    def _distances(self, vectors: Array, classes: Array) -> Array:
        """Squared, from each group's mean, as if that one record had not been in the fit."""
        points, means = vectors @ self._whiten, self._means
        rows, others = np.arange(len(classes)), self._counts[classes] - 1
        gain = (others + 1) / np.maximum(others, 1)
        residuals = points - means[classes]
        own = _squares(residuals)
        # Sherman and Morrison's formula takes the residual out of the covariance.
        weight = gain / np.maximum(self._total - gain * own, 1e-9)
        along = np.einsum("ij,ij->i", points, residuals)[:, None] - residuals @ means.T
        distances = _between(points, means) + weight[:, None] * along**2
        # A mean of few records is itself off, which would count against a rare class.
        distances /= 1 + 1 / np.maximum(self._counts, 1)
        distances[:, self._counts == 0] = np.inf
        distances[rows, classes] = np.where(others > 0, gain * (own + weight * own**2), np.inf)
        return np.asarray(np.clip(distances, 1e-9, 1e30))

    def _remoteness(self, vectors: Array, classes: Array) -> Array:
        """The log of a distance. Not whitened, which would hide a few outliers that are alike."""
        rank = max(3, int(_CROWD * len(self._neighbours)))
        crowd = np.partition(_between(vectors, self._neighbours), rank, axis=1)[:, rank]
        # The sample may hold few of a class. A mean is nearer than a neighbour, hence the factor.
        centres, rows = 1.5 * _between(vectors, self._centres), np.flatnonzero(classes >= 0)
        counts = self._counts[classes[rows]]
        centres[rows, classes[rows]] *= counts / np.maximum(counts - 1, 1)
        return np.asarray(np.log(np.minimum(crowd, centres.min(axis=1, initial=np.inf)).clip(1e-6)))

    def _calibrate(self, sample: Block) -> None:
        """Finds the usual distance, and the temperature and error rate that best fit the labels.

        So where the vectors say little about the classes, few labels are doubted.
        """
        temperatures, rates = 2 ** np.arange(-1, 8, 0.25), np.geomspace(0.002, 0.5, 25)
        fits, nearest = np.zeros((len(temperatures), len(rates))), []
        for vectors, classes in self._pieces(sample):
            distances = self._distances(vectors, classes)
            nearest.append(self._remoteness(vectors, classes))
            distances, classes = distances[classes >= 0], classes[classes >= 0]
            for fit, temperature in zip(fits, temperatures if len(classes) else (), strict=False):
                given = self._chances(distances, temperature)[np.arange(len(classes)), classes]
                mixed = np.outer(given, 1 - rates) + np.outer(self._shares[classes], rates)
                fit += np.log(mixed).sum(axis=0)
        best = np.unravel_index(fits.round(6).argmax(), fits.shape)
        self._temperature, self._rate = temperatures[best[0]], rates[best[1]]
        logs = np.concatenate(nearest)
        # From the upper half alone, as the lower is long where there are copies or few dimensions.
        self._usual, upper = np.quantile(logs, [0.5, 0.84])
        self._deviation = max(upper - self._usual, _LEAST_DEVIATION)

    def _chances(self, distances: Array, temperature: float) -> Array:
        logits = np.log(self._shares) - distances[:, :-1] / (2 * temperature)
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -200))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _score(self, vectors: Array, classes: Array) -> tuple[Array, Array, Array]:
        beyond = np.maximum(self._remoteness(vectors, classes) - self._usual, 0) / self._deviation
        outlier = beyond / (beyond + _DEVIATIONS)
        if len(self._shares) < 2:
            return np.zeros(len(classes)), classes, outlier
        distances = self._distances(vectors, classes)
        chances, rows = self._chances(distances, self._temperature), np.arange(len(classes))
        given, by_mistake = chances[rows, classes], self._rate * self._shares[classes]
        wrong = by_mistake * (1 - given) / (by_mistake + (1 - self._rate) * given)
        chances[rows, classes] = -1
        return wrong * (classes >= 0), chances.argmax(axis=1), outlier


def _sample(blocks: Iterable[Block]) -> Block:
    """The records with the lowest hashes."""
    kept: Block | None = None
    for block in blocks:
        if kept and len(kept.hashes) == _SAMPLE:
            block = Block(*(column[block.hashes < kept.hashes[-1]] for column in block))
        both = Block(*map(np.concatenate, zip(kept, block, strict=True))) if kept else block
        lowest = np.argsort(both.hashes)[:_SAMPLE]
        kept = Block(*(column[lowest] for column in both))
    assert kept
    return kept


def _polar(vectors: Array) -> Array:
    """The direction, which is most of what an embedding says, and the log of the length."""
    vectors = vectors.astype(np.float64)
    lengths = np.sqrt(_squares(vectors)).clip(1e-30)[:, None]
    return np.hstack([vectors / lengths, _LENGTH_WEIGHT * np.log(lengths)])


def _between(these: Array, those: Array) -> Array:
    """Squared distances."""
    distances: Array = (-2 * these) @ those.T
    distances += _squares(those)
    distances += _squares(these)[:, None]
    return distances


def _squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
