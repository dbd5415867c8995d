"""The weighted quantile, which NumPy has only from version 2."""

import numpy as np


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    """Returns the least value at or under which this share of the weight lies."""
    counted = weights > 0
    values = values[counted]
    order = np.argsort(values)
    totals = weights[counted][order].cumsum()
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])
