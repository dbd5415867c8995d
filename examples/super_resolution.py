"""Error bars for a small frozen upscaler, on clean and on corrupted photographs.

    python examples/super_resolution.py upscaling.png

The photographs are those that come with scikit-image.
"""

import sys
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import nn

from uq_perception import SideLearner
from uq_perception.tools.evaluate.corruptions import corrupt
from uq_perception.uq.metrics import uce

FACTOR = 3
TILE_PX = 96
PHOTOGRAPHS = {
    "upscaler": ("astronaut", "brick", "page"),
    "side net": ("coffee", "gravel", "rocket", "text", "immunohistochemistry"),
    "test": ("camera", "chelsea", "coins", "grass", "moon"),
}
CORRUPTIONS = ("gaussian_noise", "defocus_blur", "jpeg_compression")

Pair = tuple[np.ndarray, np.ndarray]  # a small grey tile and the full one, from 0 to 1
Upscaler = Callable[[np.ndarray], np.ndarray]


def tiles(part: str, count: int, severity: int = 0) -> list[Pair]:
    """Cuts random tiles, and corrupts the small ones by each kind in turn."""
    rng = np.random.default_rng(0)
    made = []
    photographs = [getattr(skimage.data, name)() for name in PHOTOGRAPHS[part]]
    for number in range(count):
        photograph = np.atleast_3d(photographs[rng.integers(len(photographs))])
        top, left = rng.integers(np.subtract(photograph.shape[:2], TILE_PX))
        full = np.broadcast_to(photograph[top:, left:][:TILE_PX, :TILE_PX], (TILE_PX, TILE_PX, 3))
        small = cv2.resize(full.copy(), (TILE_PX // FACTOR,) * 2, interpolation=cv2.INTER_AREA)
        if severity:
            small = corrupt(small, (CORRUPTIONS[number % len(CORRUPTIONS)], severity), number)
        made.append(tuple(np.float32(tile.mean(axis=2) / 255) for tile in (small, full)))
    return made


def frozen_upscaler(steps: int = 400) -> Upscaler:
    """Trains a three-layer sub-pixel net (Shi et al., 2016) to improve on bicubic resizing."""
    torch.manual_seed(0)
    layers = (nn.Conv2d(i, o, 3, padding="same") for i, o in ((1, 16), (16, 16), (16, FACTOR**2)))
    net = nn.Sequential(next(layers), nn.ReLU(), next(layers), nn.ReLU(), next(layers))

    def upscale(small: torch.Tensor) -> torch.Tensor:
        detail = F.pixel_shuffle(net(small - 0.5), FACTOR)
        return F.interpolate(small, scale_factor=FACTOR, mode="bicubic") + 0.2 * detail

    small, full = (
        torch.tensor(np.array(v))[:, None] for v in zip(*tiles("upscaler", 64), strict=True)
    )
    optimiser = torch.optim.Adam(net.parameters(), 3e-3)
    for picks in torch.randint(len(small), (steps, 8)):
        optimiser.zero_grad()
        F.l1_loss(upscale(small[picks]), full[picks]).backward()
        optimiser.step()
    net.requires_grad_(False)
    return lambda tile: upscale(torch.tensor(tile)[None, None])[0, 0].numpy()


def fit(upscaler: Upscaler, seen: list[Pair], steps: int = 400) -> SideLearner:
    cut = 2 * len(seen) // 3
    return SideLearner.fit(upscaler, seen[:cut], seen[cut:], steps=steps)


def calibration_errors(learner: SideLearner, seen: list[Pair], test: list[Pair]) -> list[float]:
    """Returns the UCE of the side net, and that of one sigma for every pixel."""
    estimates = [learner(small) for small, _ in test]
    errors = np.ravel([full - one.value for (_, full), one in zip(test, estimates, strict=True)])
    constant = np.std([full - learner(small).value for small, full in seen])
    sigmas = np.ravel([one.uncertainty for one in estimates]), np.full(len(errors), constant)
    return [uce(errors, sigma) for sigma in sigmas]


def plot(learner: SideLearner, pair: Pair, curves: dict[str, Sequence[float]], path: str) -> None:
    small, full = pair
    figure = Figure(figsize=(13, 2.8), layout="constrained")
    estimate = learner(small)
    *panels, chart = figure.subplots(1, 4, width_ratios=(1, 1, 1, 2))
    panels[0].imshow(estimate.value, cmap="gray")
    for axes, values in zip(panels[1:], (full - estimate.value, estimate.uncertainty), strict=True):
        axes.imshow(np.abs(values), cmap="inferno", vmin=0, vmax=0.15)
    for axes, title in zip(panels, ("upscaled", "error", "sigma"), strict=True):
        axes.set(title=title, xticks=[], yticks=[])
    for name, curve in curves.items():
        chart.plot(curve, "o-", label=name)
    chart.set(xlabel="severity", ylabel="UCE")
    chart.legend()
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    seen = tiles("side net", 180)
    tests = [tiles("test", 90, severity) for severity in range(6)]
    learner = fit(frozen_upscaler(), seen)
    ours, constant = zip(*(calibration_errors(learner, seen, test) for test in tests), strict=True)
    curves = {"SLURP": ours, "one sigma": constant}
    print(f"{'UCE x 1000, at severity':24}", *(f"{severity:6}" for severity in range(6)))
    for name, curve in curves.items():
        print(f"{name:24}", *(f"{1000 * value:6.2f}" for value in curve))
    plot(learner, tests[0][10], curves, sys.argv[1])
