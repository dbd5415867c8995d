"""Scores what the node published into a result bag against that bag's own truth."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uq_perception.geometry.camera import Camera, mount_of, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.writer import TRUTH_TOPICS
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.image import image_array
from uq_perception.io.sample import IGNORE
from uq_perception.ros.conversions import status_values
from uq_perception.ros.launching import NAME
from uq_perception.tools.evaluate.metrics import DELTA
from uq_perception.tools.evaluate.points import find_standing

OUTPUTS = ("depth", "depth_lower", "depth_upper", "sky_mask", "anomaly_mask")
MIN_PIXELS = 100  # of a kind in a frame, for it to be scored
MIN_SKY_SHARE = 0.01  # of the labelled pixels: under it, edges decide the overlap


class PublishedScores:
    """Depth figures are means over frames, and those of the masks are pooled."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._by_frame: dict[str, list[float]] = defaultdict(list)
        self._counts: Counter[str] = Counter()

    def add(self, maps: dict[str, np.ndarray]) -> None:
        """Takes one frame's OUTPUTS, its `trusted` flag, and what it has of TRUTH_TOPICS' keys."""
        self._counts.update(answered=1, trusted=int(maps["trusted"]))
        sky, anomaly = maps["sky_mask"] > 0, maps["anomaly_mask"] > 0
        measured = np.zeros_like(sky)
        if "depth_m" in maps:
            measured = (maps["depth_m"] > 0) & (maps["depth_m"] <= MAX_DEPTH_M)
        if measured.sum() >= MIN_PIXELS:
            self._add_depth(maps, measured)
        # Where there are no labels, what a sensor has measured is ordinary, and no sky.
        unlabelled = np.where(measured, 0, IGNORE)
        for name, mask in (("sky", sky), ("anomaly", anomaly)):
            labels = maps.get(name, unlabelled)
            for kind, where in (("true", labels == 1), ("other", labels == 0)):
                self._counts[f"{kind} {name}"] += int(where.sum())
                self._counts[f"flagged {kind} {name}"] += int(mask[where].sum())

    def _add_depth(self, maps: dict[str, np.ndarray], measured: np.ndarray) -> None:
        names = "depth_m", "depth", "depth_lower", "depth_upper"
        truth_m, depth_m, lower_m, upper_m = (maps[name][measured] for name in names)
        close = (depth_m < DELTA * truth_m) & (truth_m < DELTA * depth_m)
        widths = np.nan_to_num((upper_m - np.minimum(lower_m, MAX_DEPTH_M)) / truth_m, nan=np.inf)
        size = image_size(measured)
        xy = (np.argwhere(measured)[:, ::-1] + 0.5) / size
        view_rad = view_angles_rad(self._camera, *size)
        standing = find_standing(xy, truth_m, view_rad, mount_of(self._camera))
        self._by_frame["d1"].append(close.mean())
        if standing.sum() >= MIN_PIXELS:
            self._by_frame["standing_d1"].append(close[standing].mean())
        self._by_frame["coverage"].append(np.mean((lower_m <= truth_m) & (truth_m <= upper_m)))
        self._by_frame["width"].append(float(np.median(widths)))

    def figures(self, frames: int) -> dict[str, float]:
        """Returns each figure that there was truth for, when so many frames were played."""
        counts = self._counts
        figures = {name: counts[name] / frames for name in ("answered", "trusted")}
        figures |= {name: float(np.mean(values)) for name, values in self._by_frame.items()}
        for name, least in (("sky", MIN_SKY_SHARE * counts["other sky"]), ("anomaly", 0)):
            if counts[f"true {name}"] >= max(MIN_PIXELS, least):
                figures[f"{name}_recall"] = counts[f"flagged true {name}"] / counts[f"true {name}"]
            if counts[f"other {name}"]:
                figures[f"false_{name}"] = counts[f"flagged other {name}"] / counts[f"other {name}"]
        return figures


def answered_frames(result: Path) -> Iterator[dict[str, np.ndarray]]:
    """Yields each frame of a result bag that has every output, as `PublishedScores` takes it."""
    names = {topic: name for name, topic in TRUTH_TOPICS.items()}
    names |= {f"/{NAME}/{name}": name for name in (*OUTPUTS, "status")}
    frames: dict[int, dict[str, np.ndarray]] = defaultdict(dict)

    def whole(stamps_ns: list[int]) -> Iterator[dict[str, np.ndarray]]:
        return (one for one in map(frames.pop, stamps_ns) if {*OUTPUTS, "trusted"} <= one.keys())

    with Bag(result) as bag:
        for record in bag.records(names.keys() & bag.kinds.keys()):
            message = record.message()
            yield from whole([earlier for earlier in frames if earlier < stamp_ns(message)])
            frame = frames[stamp_ns(message)]
            if names[record.topic] == "status":
                trusted = status_values(message.status[0]).get("trusted")
                frame["trusted"] = np.array(trusted == "true")
            else:
                frame[names[record.topic]] = image_array(message)
    yield from whole(list(frames))
