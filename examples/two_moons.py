"""LDU on two moons: its prototype layer and its three extra losses, on a classifier.

Run `python examples/two_moons.py PLOT.png`.
"""

import sys

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from torch import Tensor, nn

from uq_perception.uq.ldu import EXTRA_WEIGHT, PrototypeLayer

WIDTH = 16
PROTOTYPES = 16
STEPS = 400


def moons(count: int, seed: int) -> tuple[Tensor, Tensor]:
    points, labels = make_moons(count, noise=0.2, random_state=seed)
    return torch.tensor(points).float(), torch.tensor(labels).float()


class Classifier(nn.Module):
    def __init__(self, *, ldu: bool) -> None:
        super().__init__()
        self.latent = nn.Sequential(
            nn.Linear(2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.Tanh()
        )
        self.layer = PrototypeLayer(WIDTH, PROTOTYPES) if ldu else None
        self.last = nn.Linear(PROTOTYPES if ldu else WIDTH, 1)

    def forward(self, points: Tensor) -> Tensor:
        latent = self.latent(points)
        return self.last(self.layer(latent)[0] if self.layer else latent)[:, 0]

    def uncertainty(self, points: Tensor) -> Tensor:
        return self.layer(self.latent(points))[2].sigmoid()

    def loss(self, points: Tensor, labels: Tensor) -> Tensor:
        task = F.binary_cross_entropy_with_logits(self(points), labels, reduction="none")
        if self.layer is None:
            return task.mean()
        _, similarity, logit = self.layer(self.latent(points))
        return task.mean() + EXTRA_WEIGHT * self.layer.extra_loss(
            similarity, logit, task.clamp(max=1)
        )


def trained(*, ldu: bool, seed: int = 0) -> Classifier:
    torch.manual_seed(seed)
    net = Classifier(ldu=ldu)
    data = moons(600, seed)
    optimiser = torch.optim.Adam(net.parameters(), 1e-2)
    for _ in range(STEPS):
        optimiser.zero_grad()
        net.loss(*data).backward()
        optimiser.step()
    return net.requires_grad_(False).eval()


def plot(plain: Classifier, ldu: Classifier, path: str) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    *latents, plane = figure.subplots(1, 3)
    points, labels = moons(400, 1)
    dots = {"c": labels, "cmap": "coolwarm", "s": 5}
    for axes, net, title in zip(latents, (plain, ldu), ("plain", "LDU"), strict=True):
        axes.scatter(*PCA(2).fit_transform(net.latent(points)).T, **dots)
        axes.set_title(f"{title}: latent features, by PCA")
    x, y = torch.meshgrid(torch.linspace(-2, 3, 90), torch.linspace(-1.5, 2, 90), indexing="xy")
    uncertainty = ldu.uncertainty(torch.stack([x, y], dim=2).flatten(0, 1)).view(x.shape)
    figure.colorbar(plane.contourf(x, y, uncertainty, cmap="Greys"))
    plane.scatter(*points.T, **dots)
    plane.set_title("LDU: uncertainty")
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    plot(trained(ldu=False), trained(ldu=True), sys.argv[1])
