"""A sequence of KITTI's odometry benchmark, or another vehicle's drive in that layout."""

from pathlib import Path

import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.io.datasets.images import images_in
from uq_perception.io.datasets.kitti_raw import calibration_entry, with_scan
from uq_perception.io.image_files import read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import Sample
from uq_perception.system.text_files import read_text

CAMERAS = (2, 3, 0, 1)  # colour before grey, and left before right


def is_sequence(folder: Path) -> bool:
    return any((folder / f"image_{number}").is_dir() for number in CAMERAS)


def open_sequence(folder: Path) -> Recording:
    folder = folder.resolve()
    number = next(number for number in CAMERAS if (folder / f"image_{number}").is_dir())
    calibration = folder / "calib.txt"
    name = f"sequence_{folder.name}"
    p = calibration_entry(calibration, f"P{number}", (3, 4))
    camera = Camera(p[0, 0], p[1, 1], p[0, 2], p[1, 2])
    camera_from_lidar = np.eye(4)
    if (folder / "velodyne").is_dir():
        camera_from_lidar[:3] = calibration_entry(calibration, "Tr", (3, 4))  # to camera 0
        camera_from_lidar[:3, 3] += np.linalg.solve(p[:, :3], p[:, 3])
    images = images_in(folder / f"image_{number}")
    stamps_ns = _stamps_ns(folder / "times.txt", images)

    def read(image: Path) -> Sample:
        rgb = read_rgb(image)
        sample = Sample(f"{name}_{image.stem}", rgb, camera, name, stamps_ns.get(image), kitti=True)
        scan = folder / "velodyne" / f"{image.stem}.bin"
        return with_scan(sample, scan, camera_from_lidar) if scan.is_file() else sample

    return of_items(name, images, read, [stamps_ns.get(image) for image in images])


def _stamps_ns(path: Path, images: list[Path]) -> dict[Path, int]:
    """Reads times.txt, whose line n is for image n. A stamp of 0 means none, so 1 s is added."""
    if not path.is_file():
        return {}
    try:
        times_s = [float(word) for word in read_text(path).split()]
        stamps_ns = {image: round((1 + times_s[int(image.stem)]) * NS_PER_S) for image in images}
    except (IndexError, OverflowError, ValueError):
        stamps_ns = {path: -1}
    if not all(0 < stamp_ns < 2**31 * NS_PER_S for stamp_ns in stamps_ns.values()):
        raise PerceptionError(f"{path} must have a time in seconds for each image, a line each")
    return stamps_ns
