"""What a table's rows carry for --sequence-by, and the notes that grouping leaves."""

from collections.abc import Mapping

# Fields that no schema lists. They hold a cell exactly, where float32 or whole seconds wouldn't.
KEY = "\0key"
ORDER = ("\0whole", "\0fraction", "\0text")  # Rows sort by these in turn.

# Topics of a batch's notes: how many rows and sequences, and the columns of each kind.
GROUPED, CONTEXT, FEATURE_LISTS = "grouped", "context", "feature_lists"


def rows_joined(notes: Mapping[tuple[str, str], int]) -> int:
    """The rows beyond one for each sequence."""
    return notes.get((GROUPED, "rows"), 0) - notes.get((GROUPED, "sequences"), 0)
