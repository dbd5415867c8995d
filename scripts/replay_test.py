"""Plays a KITTI drive or a MUAD split through the real node, and scores what it published."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from uq_perception.cli import options, values
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import mount_of, mounted, pixel_rays
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount, median_mount, tilt_deg
from uq_perception.geometry.road import fit_road
from uq_perception.io.bags.topics import Topics
from uq_perception.io.bags.writer import BASE_FRAME, write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.recording import WHOLE, Recording
from uq_perception.io.sources import open_source
from uq_perception.model.folder import ModelFolder
from uq_perception.ros.parameters import Parameters
from uq_perception.system.file_cache import cache_folder, writable
from uq_perception.system.scratch import Scratch
from uq_perception.tools.replay.published_scores import OUTPUTS, PublishedScores, answered_frames
from uq_perception.tools.replay.record import Contents, replay

MOUNT_FRAMES = 5
CAR_HEIGHTS_M = (1.1, 1.8)  # of a camera


class Limit(NamedTuple):
    meaning: str
    at_least: bool
    kitti: float | None
    muad: float | None  # looser, as our models never saw its renderer

    def holds(self, value: float, limit: float) -> bool:
        return value >= limit if self.at_least else value <= limit


LIMITS = {
    "answered": Limit("Frames with every output", True, 1, 1),
    "trusted": Limit("Frames that are trusted", True, 0.5, None),
    "d1": Limit("Depth within 25 %", True, 0.65, 0.55),
    "standing_d1": Limit("The same, on standing things", True, 0.4, 0.25),
    "coverage": Limit("Truth inside the 90 % interval", True, 0.8, 0.7),
    "width": Limit("Its median width over the depth", False, 1.0, 1.5),
    "sky_recall": Limit("Sky that is found", True, 0.7, 0.7),
    "false_sky": Limit("Other pixels called sky", False, 0.02, 0.05),
    "anomaly_recall": Limit("Anomalies that are found", True, 0.3, 0.3),
    "false_anomaly": Limit("Other pixels called anomalous", False, 0.05, 0.1),
}


def measured_mount(source: Recording) -> Mount:
    """Finds the camera over the road of the true depth, for a set that does not publish it."""
    mounts = []
    for sample in source.thinned(MOUNT_FRAMES):
        if sample.depth_m is None:
            continue
        rays = pixel_rays(sample.required_camera, *map(np.arange, image_size(sample.rgb)))
        points_m = (rays * sample.depth_m[..., None])[sample.depth_m > 0]
        if road := fit_road(points_m, np.ones(len(points_m)), Mount()):
            mounts.append(Mount(road.plane.camera_height_m, *tilt_deg(road.plane.up)))
    if not mounts:
        return Mount()
    mount = median_mount(mounts)
    if not CAR_HEIGHTS_M[0] < (mount.height_m or 0) < CAR_HEIGHTS_M[1]:
        raise PerceptionError(
            f"its true depth puts the camera {mount.height_m:.2f} m over the road, where no car's "
            "is; if that is so, give --camera-height"
        )
    return mount


@contextmanager
def _replayed(source: Recording, has_mount: bool, arguments: argparse.Namespace) -> Iterator[Path]:
    model = ModelFolder(arguments.model)
    parameters = Parameters().changed({"model": str(model.path), "backend": arguments.backend})
    flags = CameraFlags(base_frame=BASE_FRAME if has_mount else None)
    topics = Topics(truth="none")  # or the LiDAR's live check would help the node
    with Scratch(writable(cache_folder())) as scratch:
        bag, result = scratch / "bag", scratch / "result"
        write_samples(tqdm(source, "writing", unit="frame"), bag)
        replay(bag, result, flags, topics, WHOLE, parameters, Contents(OUTPUTS))
        yield result


def figures_of(path: Path, arguments: argparse.Namespace) -> dict[str, float]:
    flags = CameraFlags(fov_deg=arguments.fov, mount=Mount(arguments.camera_height))
    whole = open_source(path.expanduser(), flags)
    source = whole.only(whole.numbers[: arguments.frames])
    print(f"{source.name}: {len(source)} of its {len(whole)} frames", flush=True)
    first = next(iter(source))
    if first.depth_m is None and first.sky is None:
        raise PerceptionError("it has no scans, depth maps or labels to score by")
    camera = first.required_camera
    if not camera.height_m:
        camera = mounted(camera, measured_mount(source))
        source = source.changed(replace(flags, mount=mount_of(camera)).applied)
    scores = PublishedScores(camera)
    with _replayed(source, bool(camera.height_m), arguments) as result:
        for maps in answered_frames(result):
            scores.add(maps)
    figures = scores.figures(len(source))
    if first.depth_m is not None:
        figures.setdefault("d1", 0.0)  # truth that is empty does not pass
    return figures


def report(data_set: str, figures: dict[str, float]) -> bool:
    """Prints each figure beside its limit, and returns whether all hold."""
    passed = True
    for name, row in LIMITS.items():
        if name not in figures:
            print(f"  {row.meaning:<32} no truth for it")
            continue
        verdict = ""
        if (limit := getattr(row, data_set)) is not None:
            holds = row.holds(figures[name], limit)
            passed &= holds
            verdict = (
                f"at {'least' if row.at_least else 'most'} {limit:g}{'' if holds else '  FAILS'}"
            )
        print(f"  {row.meaning:<32} {figures[name]:.3f}  {verdict}")
    return passed


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make replay-test", description=__doc__)
    add = parser.add_argument
    add("--kitti", type=Path, metavar="DRIVE", help="a raw drive's _sync folder")
    add("--muad", type=Path, metavar="SPLIT", help="a folder with leftImg8bit")
    add("--frames", type=values.whole(1), default=200, help="play the first so many (default: 200)")
    add("--fov", type=float, metavar="DEGREES", help="in place of the set's own")
    add("--camera-height", type=values.finite, metavar="METRES", help="in place of the set's own")
    options.add_model_and_backend(parser)
    parser.set_defaults(model=os.environ.get("UQ_MODEL"))
    arguments = parser.parse_args(argv)
    paths = {name: path for name in ("kitti", "muad") if (path := getattr(arguments, name))}
    if not paths:
        parser.error("give KITTI=DRIVE, MUAD=SPLIT or both; `uq-perception download` fetches them")
    logging.basicConfig(format="%(message)s")
    passed = True
    for data_set, path in paths.items():
        try:
            passed &= report(data_set, figures_of(path, arguments))
        except (PerceptionError, OSError) as error:
            print(f"{path}: {error}", file=sys.stderr)
            passed = False
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
