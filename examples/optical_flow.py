"""Error bars for OpenCV's DIS optical flow, which is no network at all.

    python examples/optical_flow.py flow.png
    python examples/optical_flow.py flow.png --train one_drive --test another_drive

A drive is an index.csv set with `depth` and `pose`. Without any, streets are rendered.
"""

import argparse
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from uq_perception import SideLearner
from uq_perception.geometry.camera import matrix, pixel_rays
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sample import Sample
from uq_perception.io.sources import open_source
from uq_perception.tools.demo.street import open_street
from uq_perception.uq.metrics import separation, sparsification

WRONG_PX = 2.0  # the end-point error from which flow counts as wrong, as in the SLURP paper

Pair = tuple[np.ndarray, np.ndarray]  # H x W x 2 grey frames, and the H x W x 2 true flow in pixels


def dis(frames: np.ndarray) -> np.ndarray:
    """The frozen function."""
    return cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(*cv2.split(frames), None)


def pixel_grid(image: np.ndarray) -> np.ndarray:
    return np.dstack(np.indices(image.shape[:2], np.float32)[::-1])


def pulled_back(second: np.ndarray, flow_px: np.ndarray) -> np.ndarray:
    positions = pixel_grid(second) + flow_px
    return cv2.remap(second, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def features(frames: np.ndarray) -> np.ndarray:
    """Gives the log of texture, of what the flow leaves unmatched, and of its round trip's gap."""
    flow_px = dis(frames)
    first, second = cv2.split(frames.astype(np.float32))
    round_trip_px = np.linalg.norm(flow_px + pulled_back(dis(frames[..., ::-1]), flow_px), axis=2)
    sizes = np.abs([*np.gradient(first), first - pulled_back(second, flow_px), round_trip_px])
    return np.log(cv2.blur(np.dstack(sizes), (5, 5)) + 0.05)


def true_flow_px(first: Sample, second: Sample) -> np.ndarray:
    """Moves each measured point as if the world stood still. The other pixels are NaN."""
    if first.depth_m is None or first.pose is None or second.pose is None:
        raise SystemExit(f"{first.name} needs depth, and it and the next frame a pose")
    rows, columns = first.depth_m.shape
    rays = pixel_rays(first.camera, np.arange(columns), np.arange(rows))
    points_m = rays * np.where(first.depth_m > 0, first.depth_m, np.nan)[..., None]
    world_m = points_m @ first.pose[:, :3].T + first.pose[:, 3]
    seen = (world_m - second.pose[:, 3]) @ second.pose[:, :3] @ matrix(second.camera).T
    return seen[..., :2] / np.where(seen[..., 2:] > 0, seen[..., 2:], np.nan) - pixel_grid(rays)


def pairs(drive: Iterable[Sample]) -> list[Pair]:
    """Pairs each frame with the next, at half size."""
    made = []
    for two in pairwise(drive):
        grey = [cv2.pyrDown(cv2.cvtColor(one.rgb, cv2.COLOR_RGB2GRAY)) for one in two]
        made.append((np.dstack(grey), true_flow_px(*two)[::2, ::2] / 2))
    return made


def fit(seen: list[Pair], steps: int = 200) -> SideLearner:
    cut = 2 * len(seen) // 3
    return SideLearner.fit(dis, seen[:cut], seen[cut:], features=features, steps=steps)


def score(learner: SideLearner, test: list[Pair]) -> tuple[dict[str, np.ndarray], float]:
    """Returns each ranking's mean AUSE-EPE and AUROC, and the 90 % interval's coverage."""
    figures = {}
    inside = []
    for frames, truth_px in test:
        estimate = learner(frames)
        known = np.isfinite(truth_px[..., 0])
        error_px = np.linalg.norm(truth_px - estimate.value, axis=2)[known]
        lower, upper = estimate.interval(0.9)
        inside.append(((lower <= truth_px) & (truth_px <= upper))[known].mean())
        for name, ranking in {
            "SLURP": np.linalg.norm(estimate.uncertainty, axis=2),
            "length of the flow": np.linalg.norm(estimate.value, axis=2),
            "forward-backward gap": features(frames)[..., -1],
        }.items():
            auroc = separation(ranking[known], error_px >= WRONG_PX).get("auroc", np.nan)
            figures.setdefault(name, []).append(
                (sparsification(error_px, ranking[known]).ause, auroc)
            )
    return {name: np.nanmean(rows, axis=0) for name, rows in figures.items()}, np.mean(inside)


def plot(learner: SideLearner, pair: Pair, path: Path) -> None:
    frames, truth_px = pair
    figure = Figure(figsize=(13, 1.8), layout="constrained")
    estimate = learner(frames)
    panels = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    panels[0].imshow(frames[..., 0], cmap="gray")
    error_px = np.nan_to_num(np.linalg.norm(truth_px - estimate.value, axis=2))
    sizes_px = cv2.dilate(error_px, np.ones((5, 3))), np.linalg.norm(estimate.uncertainty, axis=2)
    for axes, values in zip(panels[1:], sizes_px, strict=True):
        shown = axes.imshow(values.clip(min=0.3), cmap="inferno", norm="log", vmin=0.3, vmax=50)
    for axes, title in zip(panels, ("first frame", "error, where measured", "sigma"), strict=True):
        axes.set_title(title)
    figure.colorbar(shown, label="pixels")
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plot", type=Path)
    parser.add_argument("--train", type=Path, help="its last third calibrates")
    parser.add_argument("--test", type=Path)
    given = parser.parse_args()
    learner = fit(
        pairs(open_source(given.train, CameraFlags()) if given.train else open_street(25))
    )
    test = pairs(open_source(given.test, CameraFlags()) if given.test else open_street(9, seed=1))
    rankings, coverage = score(learner, test)
    for name, (ause, auroc) in rankings.items():
        print(f"{name:22} AUSE-EPE {ause:.3f}  AUROC {auroc:.3f}")
    print(f"the 90 % interval holds {coverage:.3f} of the flow's components")
    plot(learner, test[len(test) // 2], given.plot)
