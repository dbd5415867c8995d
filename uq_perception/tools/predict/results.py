"""Writes predictions as arrays, pictures and a video."""

import json
import math
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from uq_perception.core.maps import MAPS, drawn
from uq_perception.io.image_files import encode_rgb
from uq_perception.io.sample import Sample
from uq_perception.pipeline.result import Result
from uq_perception.system.staging import keep
from uq_perception.tools.predict.rounding import rounded
from uq_perception.tools.streams import Streams
from uq_perception.viz.preview import preview

BOUNDS = ("depth_lower", "depth_upper")
PREDICTED = (*MAPS, *BOUNDS, "preview")
MAX_NAME_BYTES = 200
SCORES = ("epistemic", "anomaly_score", "class_confidence")
SCORE_STEPS = 256
MAX_EXACT_PIXELS = 2_500_000  # past which the last bits, which are noise, would cost over 40 MB


def file_stem(number: int, name: str) -> str:
    """Returns a file's name for a frame, which leads nowhere else and fits any file system."""
    plain = re.sub(r"[/\\\x00-\x1f]", "_", name).encode(errors="replace")[:MAX_NAME_BYTES]
    return f"{number:06d}_{plain.decode(errors='ignore')}"


def write_predictions(
    samples: Iterable[Sample],
    streams: Streams,
    folder: Path,
    outputs: Collection[str] = PREDICTED,
    *,
    compress: bool = False,
) -> None:
    """Writes each frame's `outputs` as an .npz and a .jpg, and lists them in frames.json."""
    bounds = any(name in outputs for name in BOUNDS)
    needed = {name for name in MAPS if name in outputs or "preview" in outputs}
    needed |= {"depth", "uncertainty"} if bounds else set()
    frames = []
    for number, sample in enumerate(samples):
        result = streams.process(sample, needed)
        prediction = result.prediction
        stem = file_stem(number, sample.name)
        maps: dict[str, Any] = drawn(prediction)
        if bounds:
            maps |= {"depth_lower": result.lower_m, "depth_upper": result.upper_m}
        maps = {name: values for name, values in maps.items() if name in outputs}
        if large := math.prod(result.size) > MAX_EXACT_PIXELS:
            maps |= {n: np.rint(maps[n] * SCORE_STEPS) / SCORE_STEPS for n in maps.keys() & SCORES}
        if large or compress:
            maps = {name: rounded(values) for name, values in maps.items()}
        _write_npz(folder / f"{stem}.npz", maps)
        if "preview" in outputs:
            picture = encode_rgb(preview(result.rgb, prediction), ".jpg")
            (folder / f"{stem}.jpg").write_bytes(picture)
        frames.append({"name": sample.name, "file": f"{stem}.npz", **_status(sample, result)})
    keep(folder)
    (folder / "frames.json").write_text(json.dumps(frames, indent=1))


def _write_npz(path: Path, maps: dict[str, np.ndarray]) -> None:
    """Writes what `np.savez_compressed` does, at the quickest level, which it cannot be told."""
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in maps.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, values, allow_pickle=False)


def _status(sample: Sample, result: Result) -> dict[str, object]:
    status: dict[str, object] = {
        "stamp_ns": sample.stamp_ns,
        "novelty": result.prediction.novelty,
        "unfamiliar": result.prediction.unfamiliar,
        "trusted": result.trusted,
        "calibrated": result.calibrated,
        **result.scale_values,
        "faults": result.prediction.faults,
        "camera": {name: getattr(result.camera, name) for name in ("fx", "fy", "cx", "cy")},
    }
    if (report := result.calibration).values:
        status["motion"] = report.values | {"warnings": report.faults.notices.by_label()}
    return status
