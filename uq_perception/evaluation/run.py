"""Scoring data sets through the estimator that the node runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from tqdm import tqdm

from uq_perception.data.intrinsics import required
from uq_perception.data.sample import Sample, Source
from uq_perception.evaluation.corruptions import Condition, corrupt
from uq_perception.evaluation.metrics import separation
from uq_perception.evaluation.tally import Tally
from uq_perception.runtime.camera import Camera, camera_from_fov
from uq_perception.runtime.estimator import Estimator

# For frames with neither intrinsics nor depth. No metre is scored; it only picks the input size.
KITTI_FOV_DEG, NOMINAL_FOV_DEG = 81.4, 71.1


@dataclass
class Evaluation:
    backend: str
    tallies: list[Tally]
    ood: dict[str, dict[str, float]]


def evaluate_sources(
    sources: Sequence[Source], estimator: Estimator, corruptions: Sequence[Condition], step: int
) -> Evaluation:
    names = [source.name for source in sources]
    clean, corrupted = [], []
    for number, source in enumerate(sources):
        name = source.name if names.count(source.name) == 1 else f"{source.name} ({number + 1})"
        tallies = [Tally(name), *(Tally(f"{name}, {kind} {level}") for kind, level in corruptions)]
        samples = islice(source, 0, None, step)
        for index, sample in enumerate(tqdm(samples, name, -(-len(source) // step), unit="frame")):
            camera = camera_of(sample)
            mirrored_m = (
                None if sample.depth_m is None else _mirrored(estimator, sample.rgb, camera)
            )
            tallies[0].add(sample, estimator(sample.rgb, camera), mirrored_m)
            for tally, condition in zip(tallies[1:], corruptions, strict=True):
                rgb = corrupt(sample.rgb, condition, seed=index)
                tally.add(replace(sample, rgb=rgb), estimator(rgb, camera), None)
        clean.append(tallies[0])
        corrupted += tallies[1:]
    return Evaluation(estimator.backend, clean + corrupted, out_of_distribution(clean))


def camera_of(sample: Sample) -> Camera:
    if sample.depth_m is not None:
        return required(sample.camera, sample.name)
    fov_deg = KITTI_FOV_DEG if sample.kitti else NOMINAL_FOV_DEG
    return sample.camera or camera_from_fov(fov_deg, *sample.rgb.shape[1::-1])


def _mirrored(estimator: Estimator, rgb: np.ndarray, camera: Camera) -> np.ndarray:
    flipped = replace(camera, cx=rgb.shape[1] - 1 - camera.cx)
    return estimator(rgb[:, ::-1], flipped, ["depth"]).depth[:, ::-1]


def _apart(prefix: str, familiar: np.ndarray, strange: np.ndarray) -> dict[str, float]:
    positive = np.arange(len(familiar) + len(strange)) >= len(familiar)
    scores = separation(np.concatenate([familiar, strange]), positive)
    return {
        f"{prefix}_{name}": scores[key]
        for name, key in (("auroc", "auroc"), ("aupr", "ap"))
        if scores
    }


def out_of_distribution(tallies: Sequence[Tally]) -> dict[str, dict[str, float]]:
    """Sky, and each set with no labels at all, against the first set that has depth."""
    home = next((tally for tally in tallies if "measured" in tally.pools), None)
    if home is None:
        return {}
    measured, results = np.hstack(home.pools["measured"]), {}
    for tally in tallies:
        if "sky" in tally.pools and (sky := np.hstack(tally.pools["sky"])).size:
            figures = _apart("epistemic", measured[0], sky[0]) | _apart(
                "by_row", measured[1], sky[1]
            )
            figures["sky_all"] = float(np.mean((1 - sky[0]) ** 2))
            results[f"sky of {tally.name} against {home.name}"] = figures
        if not tally.labelled and tally.frames:
            figures = _apart("epistemic_pixel", measured[0], np.hstack(tally.pools["all"])[0])
            for key in ("epistemic", "novelty"):
                ours, theirs = (
                    np.array([f["figures"][key] for f in t.frames]) for t in (home, tally)
                )
                figures |= _apart(f"{key}_frame", ours, theirs)
            results[f"{tally.name} against {home.name}"] = figures
    return results
