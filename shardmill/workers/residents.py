"""Arguments that a helper is sent once and keeps, however many calls name them."""

import pickle
from typing import IO, Any


class Resident:
    """A user's code, which may hold a whole model."""

    fingerprint: bytes


class Sender(pickle.Pickler):
    """For one call. `kept` holds the fingerprints of those that the helper has already."""

    def __init__(self, file: IO[bytes], kept: set[bytes]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._kept = kept
        self.named: set[bytes] = set()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Resident):
            return NotImplemented
        self.named.add(value.fingerprint)
        is_kept = value.fingerprint in self._kept
        return _recall, (value.fingerprint, None if is_kept else pickle.dumps(value))


_kept: dict[bytes, Resident] = {}


def _recall(fingerprint: bytes, pickled: bytes | None) -> Resident:
    if pickled is not None:
        _kept[fingerprint] = pickle.loads(pickled)
    return _kept[fingerprint]
