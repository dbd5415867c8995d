"""The thesis's experiments on a user's data: single frames, clean and under KITTI-C."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from tqdm import tqdm

from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.rectified import rectified
from uq_perception.io.sample import Source
from uq_perception.pipeline.stream import CameraStream
from uq_perception.tools.evaluate.corruptions import corrupt
from uq_perception.tools.evaluate.run import apart, with_some_camera
from uq_perception.tools.evaluate.tally import Tally

Figures = dict[str, float]


def thesis_figures(
    sources: Sequence[Source],
    model: LoadedModel,
    corruptions: Sequence[str],
    severities: Sequence[int],
    step: int,
) -> dict[str, Any]:
    """Scores frames with depth or sky labels as streets, and all others as the unseen rooms.

    The frames take turns at the corruptions, so that each is run once at each severity.
    """
    streets = {severity: Tally("streets") for severity in sorted({0, *severities})}
    rooms = Tally("rooms")
    truths: set[str] = set()
    for source in sources:
        samples = map(with_some_camera, islice(source, 0, None, step))
        count = -(-len(source) // step)
        for number, sample in enumerate(tqdm(samples, source.name, count, unit="frame")):
            truth = replace(rectified(sample), label_ids=None, boxes=None, anomaly=None)
            truths |= {truth.truth} if truth.depth_m is not None else set()
            is_street = truth.depth_m is not None or truth.sky is not None
            for severity, tally in (streets if is_street else {0: rooms}).items():
                condition = corruptions[number % len(corruptions)], severity
                rgb = corrupt(sample.rgb, condition, number) if severity else sample.rgb
                alone = replace(sample, rgb=rgb, stamp_ns=None, speed_m_s=None)
                tally.add(truth, CameraStream(model).process(alone.frame()).prediction, None)
        if "measured" not in streets[0].pools:
            raise PerceptionError(
                f"the first input must have measured depth, and {source.name} has none"
            )

    trained = model.manifest.trained_drives
    scored = [frame for frame in streets[0].frames if "d1" in frame["figures"]]
    unseen = [frame for frame in scored if frame["drive"] not in trained]
    return {
        "frames": {"depth": len(scored), "unseen_drives": len(unseen), "rooms": len(rooms.frames)},
        "truth": sorted(truths),
        "drives": [frame["drive"] for frame in streets[0].frames],
        "eigen": _means([frame["figures"] for frame in scored]),
        "eigen_unseen_drives": _means([frame["figures"] for frame in unseen]),
        "severities": {level: _ranking(tally) for level, tally in streets.items()},
        "sky": {level: _sky(tally) for level, tally in streets.items()},
        "rooms": {0: _against(streets[0], _epistemic(rooms, "all"))},
    }


def _means(frames: Sequence[Figures]) -> Figures:
    keys = dict.fromkeys(key for frame in frames for key in frame)
    return {key: float(np.mean([frame[key] for frame in frames if key in frame])) for key in keys}


def _ranking(tally: Tally) -> Figures:
    """Returns AUSE and AURG in the units of the error itself, as the thesis's DIDO tables have."""
    frames = []
    for figures in (frame["figures"] for frame in tally.frames if "ause_rel" in frame["figures"]):
        frame = {
            f"{area}-{measure}": figures[f"{area}_{measure}".lower()] * figures[error]
            for area in ("AUSE", "AURG")
            for measure, error in (("REL", "abs_rel"), ("RMSE", "rmse_m"))
        }
        if "error_auroc" in figures:
            frame["AUROC"] = figures["error_auroc"]
        frames.append(frame)
    return _means(frames)


def _epistemic(tally: Tally, pixels: str) -> np.ndarray:
    return np.hstack([np.zeros(0), *(pooled[0] for pooled in tally.pools.get(pixels, ()))])


def _against(streets: Tally, strange: np.ndarray) -> Figures:
    """Returns how well DIDO tells these pixels from those that have measured depth."""
    found = apart("dido", _epistemic(streets, "measured"), strange)
    return {key.removeprefix("dido_").upper(): value for key, value in found.items()}


def _sky(tally: Tally) -> Figures:
    if not (sky := _epistemic(tally, "sky")).size:
        return {}
    return _against(tally, sky) | {"Sky-All": float(np.mean((1 - sky) ** 2))}
