"""What is known of a model before any frame: which camera it was measured on, and how well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.model.folder import SHORTCUT, WEIGHTS
from uq_perception.model.interval_table import IntervalTable
from uq_perception.model.manifest import Manifest

# A camera that differs by the first of these starts to be another, and by the second is. Guessed.
OTHER_VIEW_RAD = (0.05, 0.1)
OTHER_LOG_HEIGHT = (0.05, 0.15)
OTHER_TILT_DEG = (1.5, 3.0)
FITTED_SCALE_SIGMA = 0.003  # guessed: far under the noise of the flattest road


@dataclass(frozen=True)
class ModelPrior:
    """The defaults are those of a model that was trained for any vehicle."""

    weights_id: str  # checksums, by which a saved calibration knows its model
    intervals: IntervalTable
    novelty_threshold: float
    mount: Mount  # that the intervals were measured on
    assumed_height_m: float  # where it is told none
    knows_classes: bool  # and so which pixels are vehicles and people
    knows_its_vehicle: bool  # its own field of view means its own mount
    default_mount: Mount = UNKNOWN_MOUNT  # for what the user does not give
    needs_mount: bool = True  # its scale rests on the camera's height and pitch
    follows_height: bool = True  # its depth is proportional to the height that it is told
    max_scale_sigma: float = math.inf  # how far the road may show its log scale to be off
    measured_on_objects: bool = True

    def strangeness(self, view_rad: Sequence[float], mount: Mount) -> float:
        """Returns 0 where nothing tells a camera from the model's own, rising to 1."""
        gap = np.abs(np.subtract(self.intervals.views_rad, view_rad)).max(axis=1).min()
        shares = [np.interp(gap, OTHER_VIEW_RAD, (0, 1))]
        if mount.height_m and self.mount.height_m:
            gap = abs(math.log(mount.height_m / self.mount.height_m))
            shares.append(np.interp(gap, OTHER_LOG_HEIGHT, (0, 1)))
        if mount.pitch_deg is not None and self.mount.pitch_deg is not None:
            gap = abs(mount.pitch_deg - self.mount.pitch_deg)
            shares.append(np.interp(gap, OTHER_TILT_DEG, (0, 1)))
        return float(max(shares))

    def was_fitted_to(self, view_rad: Sequence[float], mount: Mount) -> bool:
        """Whether `fit` measured the intervals, on this field of view and on this mount."""
        fitted = not self.needs_mount and self.intervals.drives > 0
        return fitted and not self.strangeness(view_rad, mount)


def prior_of(manifest: Manifest) -> ModelPrior:
    """Reads a manifest's prior. A model that `fit` measured on one camera has a tight one."""
    prior = ModelPrior(
        weights_id="".join(manifest.checksums.get(name, "") for name in (WEIGHTS, SHORTCUT)),
        intervals=manifest.calibration,
        novelty_threshold=manifest.novelty_threshold,
        mount=manifest.mount.with_defaults(Mount(manifest.height_m, 0, 0)),
        assumed_height_m=manifest.height_m,
        knows_classes=manifest.reads_the_scene,
        knows_its_vehicle=manifest.architecture == 1,
    )
    if not manifest.fitted:
        return prior
    return replace(
        prior,
        mount=manifest.mount,
        knows_its_vehicle=True,
        default_mount=manifest.mount,
        needs_mount=False,
        follows_height=bool(manifest.depth_net_relative and manifest.mount.height_m),
        max_scale_sigma=FITTED_SCALE_SIGMA,
        measured_on_objects=False,
    )
