"""IDX files, in which MNIST and its relatives come."""

import re

from shardmill.config.convert import options_in
from shardmill.config.formats import Format

ENDING = re.compile(r"[-._]idx\d(?:-[a-z]+\d*)?(?:\.gz)?$", re.IGNORECASE)

FORMAT = Format(
    "idx",
    f"{__name__}.source:Idx",
    is_named=lambda name: ENDING.search(name) is not None,
    takes=(*options_in("images"), "column", "image_column", "label_column"),
)
