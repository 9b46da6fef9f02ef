"""What a check provides. A new check is one subclass, listed in `shardmill.validation.summary`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Finding


class Check(ABC):
    """Built with no arguments. Its state is bounded, pickles, and merges in any order.

    A check that needs only the statistics leaves `observe` and `merge` as they are.
    """

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:  # noqa: B027
        """Look at one chunk."""

    def merge(self, other: Self) -> Self:
        return self

    @abstractmethod
    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]: ...
