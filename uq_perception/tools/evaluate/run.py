"""Scores data sets through the stream that the node runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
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
KITTI_FOV_DEG, NOMINAL_FOV_DEG = 81.4, 71.1


@dataclass
class Evaluation:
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


def _apart(prefix: str, familiar: np.ndarray, strange: np.ndarray) -> dict[str, float]:
    positive = np.arange(len(familiar) + len(strange)) >= len(familiar)
    scores = separation(np.concatenate([familiar, strange]), positive)
    return {
        f"{prefix}_{name}": scores[key]
        for name, key in (("auroc", "auroc"), ("aupr", "ap"))
        if scores
    }


def out_of_distribution(tallies: Sequence[Tally]) -> dict[str, dict[str, float]]:
    """Sets sky, and each set with no labels at all, against the first set that has depth."""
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
