"""Scores data sets through the stream that the node runs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from uq_perception.geometry.camera import camera_from_fov, mirrored
from uq_perception.geometry.images import image_size
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.rectified import rectified
from uq_perception.io.sample import Sample, Source
from uq_perception.pipeline.stream import CameraStream
from uq_perception.tools.evaluate.corruptions import Condition, corrupt
from uq_perception.tools.evaluate.tally import Tally
from uq_perception.tools.streams import Streams
from uq_perception.uq.metrics import separation

# For frames with neither intrinsics nor depth. No metre is scored; it only picks the input size.
KITTI_FOV_DEG = 81.4
NOMINAL_FOV_DEG = 71.1


class Evaluation(NamedTuple):
    backend: str
    clean: list[Tally]
    corrupted: list[Tally]
    ood: dict[str, dict[str, float]]


def evaluate_sources(
    sources: Sequence[Source], model: LoadedModel, corruptions: Sequence[Condition], step: int
) -> Evaluation:
    names = [source.name for source in sources]
    clean = []
    corrupted = []
    for number, source in enumerate(sources):
        name = source.name if names.count(source.name) == 1 else f"{source.name} ({number + 1})"
        tallies = [Tally(name), *(Tally(f"{name}, {kind} {level}") for kind, level in corruptions)]
        streams = [Streams(model) for _ in tallies]
        samples = map(with_some_camera, islice(source, 0, None, step))
        for index, sample in enumerate(tqdm(samples, name, -(-len(source) // step), unit="frame")):
            prediction = streams[0].process(sample).prediction
            truth = rectified(sample)
            mirrored_m = None if truth.depth_m is None else _mirrored_depth_m(model, truth)
            tallies[0].add(truth, prediction, mirrored_m)
            for tally, stream, condition in zip(tallies[1:], streams[1:], corruptions, strict=True):
                result = stream.process(replace(sample, rgb=corrupt(sample.rgb, condition, index)))
                tally.add(replace(truth, rgb=result.rgb), result.prediction, None)
        clean.append(tallies[0])
        corrupted += tallies[1:]
    return Evaluation(model.runner.name, clean, corrupted, out_of_distribution(clean))


def with_some_camera(sample: Sample) -> Sample:
    """Gives a nominal camera to a sample that has none, unless it has depth to be scored."""
    if sample.camera or sample.depth_m is not None or sample.scan:
        return sample
    fov_deg = KITTI_FOV_DEG if sample.kitti else NOMINAL_FOV_DEG
    return replace(sample, camera=camera_from_fov(fov_deg, *image_size(sample.rgb)))


def _mirrored_depth_m(model: LoadedModel, sample: Sample) -> np.ndarray:
    camera = mirrored(sample.required_camera, sample.rgb.shape[1])
    frame = replace(sample, rgb=sample.rgb[:, ::-1], camera=camera).frame()
    frame = replace(frame, lens=replace(frame.lens, cropped=True))  # the original was checked
    return CameraStream(model).process(frame, ["depth"]).prediction.depth[:, ::-1]


def apart(prefix: str, familiar: ArrayLike, strange: ArrayLike) -> dict[str, float]:
    """Returns the AUROC and AUPR with which a score tells the two apart, if there are both."""
    is_strange = np.r_[np.zeros_like(familiar, bool), np.ones_like(strange, bool)]
    scores = separation(np.r_[familiar, strange], is_strange)
    return {f"{prefix}_auroc": scores["auroc"], f"{prefix}_aupr": scores["ap"]} if scores else {}


def out_of_distribution(tallies: Sequence[Tally]) -> dict[str, dict[str, float]]:
    """Compares sky, and each set with no labels at all, with the first set that has depth."""
    home = next((tally for tally in tallies if "measured" in tally.pools), None)
    if home is None:
        return {}
    epistemic, heights = np.hstack(home.pools["measured"])
    results = {}
    for tally in tallies:
        if "sky" in tally.pools and (sky := np.hstack(tally.pools["sky"])).size:
            figures = apart("epistemic", epistemic, sky[0]) | apart("by_row", heights, sky[1])
            figures["sky_all"] = float(np.mean((1 - sky[0]) ** 2))
            results[f"sky of {tally.name} against {home.name}"] = figures
        if not tally.labelled and tally.frames:
            figures = apart("epistemic_pixel", epistemic, np.hstack(tally.pools["all"])[0])
            for key in ("epistemic", "novelty"):
                ours, theirs = ([f["figures"][key] for f in t.frames] for t in (home, tally))
                figures |= apart(f"{key}_frame", ours, theirs)
            results[f"{tally.name} against {home.name}"] = figures
    return results
