"""Row-wise work on long arrays, in pieces whose temporaries stay in the processor's cache."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS = 16384


def map_rows(function: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]) -> NDArray[Any]:
    """`function(rows)`, for a function that treats each row alone."""
    return np.concatenate([function(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)])
