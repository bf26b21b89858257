"""Whether a gap between two sets of seeds is more than noise."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def margin(first: Sequence[float], second: Sequence[float]) -> float:
    """Half the width of Welch's 95% interval for the difference of the means."""
    sizes = np.array([len(first), len(second)])
    variances = np.array([np.var(first, ddof=1), np.var(second, ddof=1)]) / sizes
    if not variances.any():
        return 0
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()))


def verdict(better: Sequence[float], worse: Sequence[float], one_shape: float) -> tuple[str, str]:
    """The gap, and what it says of the claim that `better` is higher. `one_shape` is the least noise."""
    gap = np.mean(better) - np.mean(worse)
    if min(len(better), len(worse)) < 2:
        return f"{gap:+z.1f}", "Too few seeds to tell"
    noise = max(margin(better, worse), one_shape)
    is_noise = abs(gap) < noise or np.isclose(abs(gap), noise)
    return (
        f"{gap:+z.1f} ± {noise:.1f}",
        "Within noise" if is_noise else "Holds" if gap > 0 else "Does not hold",
    )
