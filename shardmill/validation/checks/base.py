"""What a check provides. A new check is one subclass, listed in `shardmill.validation.summary`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Finding


class Check(Accumulator, ABC):
    """Its state is bounded, and pickles. One that needs only the statistics has no state."""

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        """Look at one chunk."""

    @abstractmethod
    def findings(self, splits: Splits, criteria: Criteria) -> Iterator[Finding]: ...
