"""Split conformal calibration: from errors on held-out data to a table of their quantiles."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

PROBABILITIES = np.array([0.0005, 0.001, 0.0025, *np.arange(1, 200) / 200, 0.9975, 0.999, 0.9995])


def quantiles_by_group(
    values: Sequence[np.ndarray], groups: Sequence[Hashable], at: np.ndarray
) -> np.ndarray:
    """Returns quantiles in which every group, such as a drive, weighs the same however large."""
    sizes = Counter(groups)
    weights = [
        np.full(v.size, 1 / (v.size * sizes[g])) for v, g in zip(values, groups, strict=True)
    ]
    pooled = np.concatenate([v.ravel() for v in values])
    order = np.argsort(pooled)
    shares = np.concatenate(weights)[order].cumsum() / len(sizes)
    return pooled[order][np.searchsorted(shares, at).clip(max=len(pooled) - 1)]


def sigma_and_quantiles(
    ratios: Sequence[np.ndarray], groups: Sequence[Hashable], at: np.ndarray
) -> tuple[float, np.ndarray]:
    """Returns the RMS of errors over their predicted scales, and their quantiles in units of it."""
    evenly = quantiles_by_group(ratios, groups, (np.arange(2000) + 0.5) / 2000)
    sigma = float(np.sqrt(np.mean(evenly**2)))
    return sigma, quantiles_by_group(ratios, groups, at).astype(float) / (sigma or 1)
