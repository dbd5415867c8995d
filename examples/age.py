"""One number from an image, and whether the image is of the right kind at all.

    python examples/age.py age.png --afad AFAD-Full --strange cats cars
    python examples/age.py sky.png --streets my_set --strange rooms

The frozen function is a ridge regression on DINOv2's features. With `--afad` it gives a face's
age. Otherwise it gives the percentage of a street's picture that is sky, by a set's labels. With
no data at all, streets are rendered, and the strange images are scikit-image's photographs.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data
import torch
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeCV

from uq_perception import SideLearner
from uq_perception.geometry.images import resize_image
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.image_files import read_rgb
from uq_perception.io.sample import Sample, evenly
from uq_perception.io.sources import open_source
from uq_perception.nets.encoder import WIDTH, Encoder, normalise
from uq_perception.tools.demo.street import Street
from uq_perception.uq.metrics import separation

SIZE_PX = (140, 140)
MAX_IMAGES = 2000
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "immunohistochemistry", "retina", "rocket")


class Labelled(NamedTuple):
    rgb: np.ndarray
    truth: float
    group: str  # a person or a drive, which must not be on both sides of a split


def read_afad(folder: Path, most: int = MAX_IMAGES) -> Iterator[Labelled]:
    """Reads AGE/GENDER/PERSON-N.jpg, where the gender is 111 or 112."""
    paths = [p for p in sorted(folder.glob("*/11[12]/[!.]*.jpg")) if p.parts[-3].isdecimal()]
    if not paths:
        raise SystemExit(f"{folder} holds no AGE/111/*.jpg or AGE/112/*.jpg")
    for path in (paths[number] for number in evenly(len(paths), most)):
        yield Labelled(read_rgb(path), float(path.parts[-3]), path.stem.partition("-")[0])


def sky_shares(samples: Iterable[Sample]) -> Iterator[Labelled]:
    for one in samples:
        if one.sky is not None:
            yield Labelled(one.rgb, 100 * float(np.mean(one.sky == 1)), one.drive)


def photographs() -> Iterator[np.ndarray]:
    return (getattr(skimage.data, name)() for name in PHOTOGRAPHS)


def embedder() -> Callable[[np.ndarray], np.ndarray]:
    """Makes the function from an image to the mean feature of its upper and of its lower half."""
    encoder = Encoder().requires_grad_(False)

    def embed(rgb: np.ndarray) -> np.ndarray:
        tokens = encoder(normalise(torch.tensor(resize_image(rgb, SIZE_PX))[None]))[0, ..., -WIDTH:]
        return torch.cat([half.mean(dim=(0, 1)) for half in tokens.chunk(2)]).numpy()

    return embed


def split(groups: list[str], parts: int) -> list[np.ndarray]:
    """Partitions whole groups into parts of like size, the largest first.

    Frames of an unknown drive may show any other, so they all go to the first part.
    """
    names, sizes = np.unique(groups, return_counts=True)
    indices = [[] for _ in range(parts)]
    for name in names[np.argsort(-sizes, kind="stable")]:
        part = indices[0] if name.startswith("unknown_drive") else min(indices, key=len)
        part.extend(np.flatnonzero(np.array(groups) == name))
    return [np.array(part, int) for part in indices]


def run(
    embedded: np.ndarray, truths: np.ndarray, groups: list[str], steps: int = 300
) -> tuple[dict[str, Callable[[np.ndarray], float]], np.ndarray, np.ndarray]:
    """Gives scores of strangeness, the test rows, and their truth, value and 90 % bounds."""
    main, side, calibration, test = split(groups, 4)
    ridge = RidgeCV(np.logspace(0, 4, 9)).fit(embedded[main], truths[main])
    sets = [list(zip(embedded[rows], truths[rows], strict=True)) for rows in (side, calibration)]
    ours, thesis = (
        SideLearner.fit(lambda x: ridge.predict(x[None])[0], *sets, dido=form, steps=steps)
        for form in ("kernel", "thesis")
    )
    scores = {
        "DIDO, kernel form": lambda x: ours(x).epistemic,
        "DIDO, thesis form": lambda x: thesis(x).epistemic,
        "SLURP's sigma": lambda x: ours(x).uncertainty,
        "an unusual prediction": lambda x: abs(ours(x).value - truths[main].mean()),
    }
    estimates = [ours(x) for x in embedded[test]]
    found = np.array([(one.value, *one.interval(0.9)) for one in estimates])
    return scores, test, np.column_stack([truths[test], found])


def auroc(score: Callable[[np.ndarray], float], familiar: np.ndarray, strange: np.ndarray) -> float:
    values = np.array([score(x) for x in (*familiar, *strange)])
    return separation(values, np.arange(len(values)) >= len(familiar))["auroc"]


def plot(found: np.ndarray, epistemic: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(13, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    truth, value, lower, upper = found.T
    left.errorbar(truth, value, (value - lower, upper - value), fmt=".", elinewidth=0.3)
    left.axline((truth[0], truth[0]), slope=1, color="grey")
    left.set(xlabel="truth", ylabel="prediction and 90 % interval")
    for name, values in epistemic.items():
        right.hist(values, np.linspace(0, 1, 26), alpha=0.6, label=name)
    right.set(xlabel="DIDO, kernel form", ylabel="images")
    right.legend()
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plot", type=Path)
    parser.add_argument("--afad", type=Path)
    parser.add_argument("--streets", type=Path, nargs="+", help="index.csv sets with `sky`")
    parser.add_argument(
        "--strange", type=Path, nargs="+", default=[], help="images of another kind"
    )
    given = parser.parse_args()
    if given.afad:
        labelled = read_afad(given.afad)
    elif given.streets:
        drives = (open_source(path, CameraFlags(), with_truth=True) for path in given.streets)
        labelled = sky_shares(sample for drive in drives for sample in drive)
    else:
        labelled = sky_shares(
            Street(n).sample(0, along_m) for n in range(60) for along_m in (0, 5, 10)
        )
    embed = embedder()
    embedded, truths, groups = zip(*((embed(rgb), *rest) for rgb, *rest in labelled), strict=True)
    others = {p.name: (s.rgb for s in open_source(p, CameraFlags())) for p in given.strange}
    strange = {
        n: list(map(embed, v)) for n, v in (others or {"photographs": photographs()}).items()
    }
    scores, test, found = run(np.array(embedded), np.array(truths), list(groups))
    familiar = np.array(embedded)[test]
    truth, value, lower, upper = found.T
    print(f"on {len(test)} images, the mean error is {np.abs(truth - value).mean():.2f}", end=" ")
    print(f"(a constant's: {np.abs(truth - np.median(truth)).mean():.2f})")
    print(f"the 90 % interval holds {np.mean((lower <= truth) & (truth <= upper)):.3f} of them")
    for name, score in scores.items():
        print(
            f"{name:22} AUROC",
            *(f"{n} {auroc(score, familiar, v):.3f}" for n, v in strange.items()),
        )
    sets = {"familiar": familiar} | strange
    plot(found, {n: list(map(scores["DIDO, kernel form"], v)) for n, v in sets.items()}, given.plot)
