"""Films what the node publishes, frame by frame, and keeps the most telling frame as a picture."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from uq_perception.core.maps import Maps
from uq_perception.io.bags.reader import Record
from uq_perception.io.image_files import encode_rgb
from uq_perception.io.messages.depth_image import image_depth_m
from uq_perception.io.messages.image import image_array
from uq_perception.tools.demo.story import Moment, is_threat
from uq_perception.viz.overview import overview

RATE_HZ = 10
ENCODING = {"preset": "veryfast", "crf": "20"}
MASKS = {"sky": "sky_mask", "anomaly": "anomaly_mask"}


class Film:
    """A `Watcher` of a replay, which adds each frame to an open video."""

    outputs: tuple[str, ...] = (
        *("planner_view", "image", "depth", "uncertainty", "classes", "tracks"),
        *MASKS.values(),
    )

    def __init__(self, container: Any) -> None:
        self.still: np.ndarray | None = None
        self._interest: tuple[int, ...] = ()
        self._container = container
        self._stream = container.add_stream("h264", RATE_HZ, ENCODING)

    def see(self, time_ns: int, answers: Mapping[str, Record]) -> None:
        panel = _panel(answers)
        if self.still is None:
            self._stream.height, self._stream.width = (side // 2 * 2 for side in panel.shape[:2])
        if (interest := _interest(Moment.of(time_ns, answers))) >= self._interest:
            self._interest = interest
            self.still = panel
        even: Any = panel[: len(panel) // 2 * 2]
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())


@contextmanager
def filming(video_path: Path, picture_path: Path) -> Iterator[Film]:
    with video_path.open("wb") as file, av.open(file, "w", "mp4") as container:
        film = Film(container)
        yield film
        film.finish()
    if film.still is not None:
        picture_path.write_bytes(encode_rgb(film.still, picture_path.suffix))


def _panel(answers: Mapping[str, Record]) -> np.ndarray:
    def pixels(name: str) -> np.ndarray:
        return image_array(answers[name].message())

    depth_m = image_depth_m(answers["depth"].message())
    fields: dict[str, Any] = {field: pixels(name) > 0 for field, name in MASKS.items()}
    if "classes" in answers:
        fields["classes"] = pixels("classes")
    maps = Maps(
        depth=np.where(depth_m > 0, depth_m, np.float32("nan")),
        uncertainty=pixels("uncertainty"),
        **fields,
    )
    return overview(pixels("planner_view"), pixels("image"), maps)


def _interest(moment: Moment) -> tuple[int, ...]:
    """Ranks a frame as the picture to keep. Of equals, the last is kept."""
    in_view = moment.tracks[moment.tracks["seen"] > 0]
    is_calibrated = moment.status.get("calibrated") == "true"
    return moment.trusted, any(map(is_threat, in_view)), is_calibrated, len(in_view) > 0
