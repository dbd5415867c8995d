"""Results as files that a person can open."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uq_perception.data.bags.reader import Bag
from uq_perception.data.image_files import encode_rgb
from uq_perception.data.sample import Sample
from uq_perception.data.streams import Streams
from uq_perception.errors import PerceptionError
from uq_perception.inference.model import Model
from uq_perception.messages.image import image_rgb
from uq_perception.perception.driving import MotionReport
from uq_perception.perception.prediction import maps_of
from uq_perception.perception.preview import preview

PANELS, VIDEO_HZ = ("planner_view", "preview"), 10


def write_predictions(samples: Iterable[Sample], model: Model, folder: Path) -> None:
    """Writes an .npz of every map and a .jpg preview for each frame, listed in frames.json."""
    streams = Streams(model)
    frames = []
    for number, sample in enumerate(samples):
        result = streams.process(sample)
        prediction = result.prediction
        stem = f"{number:06d}_{sample.name[:200]}"
        maps: dict[str, Any] = maps_of(prediction)
        maps |= {"depth_lower": result.lower_m, "depth_upper": result.upper_m}
        np.savez_compressed(folder / f"{stem}.npz", **maps)
        (folder / f"{stem}.jpg").write_bytes(encode_rgb(preview(result.rgb, prediction), ".jpg"))
        frames.append(
            {
                "name": sample.name,
                "file": f"{stem}.npz",
                "stamp_ns": sample.stamp_ns,
                "novelty": prediction.novelty,
                "unfamiliar": prediction.unfamiliar,
                "trusted": prediction.trusted,
                "calibrated": result.calibrated,
                "faults": prediction.faults,
                "camera": {n: getattr(result.camera, n) for n in ("fx", "fy", "cx", "cy")},
                **({"motion": _motion(result.motion)} if result.motion else {}),
            }
        )
    if not frames:
        raise PerceptionError("no frame of the input could be decoded")
    (folder / "frames.json").write_text(json.dumps(frames, indent=1))


def _motion(report: MotionReport) -> dict[str, object]:
    return report.values | {"warnings": report.warnings}


def write_preview_video(bag_path: Path, video_path: Path, picture_path: Path) -> None:
    """Writes the `PANELS` in a result bag as a video, and the middle one as a picture."""
    video = cv2.VideoWriter()
    topics = [f"/uq_perception/{name}" for name in PANELS]
    with Bag(bag_path) as bag:
        for number, records in enumerate(zip(*(bag.records([t]) for t in topics), strict=True)):
            panel = np.vstack([image_rgb(record.message()) for record in records])
            if number == 0:
                size = panel.shape[1], panel.shape[0] // 2 * 2
                if not video.open(
                    str(video_path), int.from_bytes(b"mp4v", "little"), VIDEO_HZ, size
                ):
                    raise PerceptionError(f"OpenCV cannot write {video_path.name}: it lacks FFmpeg")
            if number == bag.counts[topics[0]] // 2:
                picture_path.write_bytes(encode_rgb(panel, picture_path.suffix))
            video.write(cv2.cvtColor(cv2.resize(panel, size), cv2.COLOR_RGB2BGR))
    video.release()
