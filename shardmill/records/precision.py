"""Whether an Example's float32 keeps a number as it was written."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def loses_digits(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """True where the float32 neither equals the number nor prints as it. 0.1 loses nothing."""
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    printed = pa.array(narrow).cast(pa.string()).cast(pa.float64()).to_numpy()
    lost: NDArray[np.bool_] = (narrow != numbers) & (printed != numbers) & ~np.isnan(numbers)
    return lost


def float32_warning(name: str, remedy: str) -> str:
    return f"{name!r} loses digits as float32. To keep them all, use {remedy}."
