"""The thesis's 1-D toy regression: noise that varies, and gaps in the data.

The loss, the Dirichlet head and the bins are the classes that the depth models use.
Run `python examples/toy_regression.py PLOT.png`.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn

from uq_perception.uq.car_variants import Li
from uq_perception.uq.dido import BINS, KL_WEIGHT, Dido, dirichlet_loss, equal_count_bins, vacuity
from uq_perception.uq.interface import Axis, Cells
from uq_perception.uq.slurp import Laplace

NOISY = (-3.0, -1.0)
QUIET = (1.0, 3.0)
NOISY_SIGMA = 0.3
QUIET_SIGMA = 0.1
WIDTH = 32
PROTOTYPES = 24
STEPS = 300


class Curves(NamedTuple):
    x: Tensor
    frozen: Tensor  # the main net's prediction
    slurp_sigma: Tensor
    dido: Tensor
    car: Tensor
    e_dist_sigma: Tensor


def draw(count: int) -> tuple[Tensor, Tensor]:
    x = torch.cat([torch.empty(count // 2).uniform_(*span) for span in (NOISY, QUIET)])
    return x, torch.sin(2 * x) + torch.where(x < 0, NOISY_SIGMA, QUIET_SIGMA) * torch.randn(count)


def perceptron(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))


def train(loss: Callable[[], Tensor], *modules: nn.Module) -> None:
    optimiser = torch.optim.Adam(nn.ModuleList(modules).parameters(), 1e-2)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


def run(seed: int = 0) -> tuple[tuple[Tensor, Tensor], Curves]:
    torch.manual_seed(seed)
    frequencies = 1.5 * torch.randn(WIDTH)

    def encode(x: Tensor) -> Tensor:
        """Fixed unit vectors, in the place of the frozen image encoder."""
        phases = x[:, None] * frequencies
        return F.normalize(torch.cat([phases.sin(), phases.cos()], dim=1), dim=1)

    main = perceptron(1)
    x, y = draw(600)
    train(lambda: F.mse_loss(main(encode(x))[:, 0], y), main)

    # The side nets learn from errors on points that the frozen net has not seen.
    side_x, side_y = draw(600)
    errors = side_y - main(encode(side_x))[:, 0].detach()
    bins = equal_count_bins(errors.abs(), BINS)
    likelihood = Laplace()
    side = perceptron(1)
    dido = Dido(2 * WIDTH, 2 * WIDTH, PROTOTYPES)
    dido.prototypes.copy_(encode(side_x[torch.randperm(len(side_x))[:PROTOTYPES]]))

    def alpha(at: Tensor) -> Tensor:
        return dido(encode(at)[:, None, None], encode(at)[:, :, None, None])[:, :, 0, 0]

    train(lambda: likelihood.loss(side(encode(side_x)), errors).mean(), side)
    train(lambda: dirichlet_loss(alpha(side_x), bins, KL_WEIGHT).mean(), dido)

    backbone = perceptron(1 + 4)
    head = Li(4, Axis(-2.5, 2.5))

    def cells(at: Tensor) -> Cells:
        found = backbone(encode(at))[None]
        return Cells(found[..., 1:], found[..., 0], found[..., 1:].mean(dim=1))

    train(lambda: head.loss(cells(x), y[None]), backbone, head)

    grid = torch.linspace(-5, 5, 501)
    with torch.no_grad():
        car = head(cells(grid))
        sigma = 2**0.5 * likelihood.log_scale(side(encode(grid))).exp()
        frozen = main(encode(grid))[:, 0]
        unknown = vacuity(alpha(grid))[:, 0]
    return (x, y), Curves(grid, frozen, sigma, unknown, car.value[0], car.log_scale[0].exp())


def plot(data: tuple[Tensor, Tensor], curves: Curves, path: str) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    fits = {
        "a frozen net, with a Laplace head and DIDO": (curves.frozen, curves.slurp_sigma),
        "classification for regression, with E-dist": (curves.car, curves.e_dist_sigma),
    }
    for axes, (title, (mean, sigma)) in zip(panels, fits.items(), strict=True):
        axes.plot(*data, ".", color="grey", markersize=2)
        axes.plot(curves.x, mean, label="prediction")
        axes.fill_between(curves.x, mean - 2 * sigma, mean + 2 * sigma, alpha=0.3, label="2 sigma")
        axes.set(title=title, ylim=(-2.5, 2.5))
    panels[0].plot(curves.x, curves.dido, color="firebrick", label="DIDO, 0 to 1")
    panels[0].legend(loc="lower center", ncols=3)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    plot(*run(), sys.argv[1])
