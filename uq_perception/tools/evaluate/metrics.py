"""Metrics of depth, on 1-D arrays of the pixels that have truth."""

import numpy as np

DELTA = 1.25


def garg_crop(shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Returns the rows and columns of a KITTI frame that are scored (Garg et al., 2016)."""
    rows = (int(share * shape[0]) for share in (0.40810811, 0.99189189))
    columns = (int(share * shape[1]) for share in (0.03594771, 0.96405229))
    return slice(*rows), slice(*columns)


def depth_accuracy(depth_m: np.ndarray, truth_m: np.ndarray) -> dict[str, float]:
    """Returns the measures of Eigen et al. (2014), with no median scaling."""
    error_m = depth_m - truth_m
    log_error = np.log(depth_m / truth_m)
    ratio = np.maximum(depth_m / truth_m, truth_m / depth_m)
    return {f"d{power}": float(np.mean(ratio < DELTA**power)) for power in (1, 2, 3)} | {
        "abs_rel": float(np.mean(np.abs(error_m) / truth_m)),
        "sq_rel": float(np.mean(error_m**2 / truth_m)),
        "rmse_m": float(np.sqrt(np.mean(error_m**2))),
        "rmse_log": float(np.sqrt(np.mean(log_error**2))),
        "log10": float(np.mean(np.abs(log_error)) / np.log(10)),
        "silog": float(100 * np.std(log_error)),
        "median_scale": float(np.median(depth_m / truth_m)),
    }
