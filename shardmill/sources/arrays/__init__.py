"""NumPy files as a source."""

from shardmill.config.formats import Format

EXTENSIONS = (".npy", ".npz")

FORMAT = Format(
    "arrays",
    f"{__name__}.source:Arrays",
    rank=3,
    is_named=lambda name: name.lower().endswith(EXTENSIONS),
    has_strays=True,
    takes=("records", "label_from"),
)
