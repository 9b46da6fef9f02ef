"""Duplicates, near-duplicates, leakage and conflicting labels, in bounded memory.

chunk ─ write_fingerprints → files, by partition ─ search_partition → Duplicates

Records with one digest are a set of copies, and the near search's `links` join such sets. `sets`
reads them whole, `members` says which records count, and `policy` which to keep.
"""

from shardmill.validation.duplicates.fingerprints import write_fingerprints
from shardmill.validation.duplicates.search import find_drops, is_near, search_partition
from shardmill.validation.duplicates.tally import Duplicates

__all__ = ["Duplicates", "find_drops", "is_near", "search_partition", "write_fingerprints"]
