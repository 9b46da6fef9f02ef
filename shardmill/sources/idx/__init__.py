"""IDX files, in which MNIST and its relatives come."""

import re

from shardmill.config.convert import options_in
from shardmill.config.formats import Format

_COPY = r" ?\(\d+\)|[- ]\d+| (?:- )?copy"  # As browsers and file managers name a second one.
ENDING = re.compile(rf"[-._]idx\d(?:-[a-z]+\d*|[._]ubyte)?(?:{_COPY})?(?:\.gz)?$", re.IGNORECASE)

FORMAT = Format(
    "idx",
    f"{__name__}.source:Idx",
    is_named=lambda name: ENDING.search(name) is not None,
    takes=(*options_in("images"), "column", "image_column", "label_column"),
)
