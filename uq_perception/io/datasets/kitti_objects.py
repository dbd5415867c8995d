"""A split of KITTI's object benchmark, in which each frame has a calibration file of its own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from uq_perception.geometry.camera import Camera
from uq_perception.io.datasets.images import images_in
from uq_perception.io.datasets.kitti_boxes import read_boxes
from uq_perception.io.datasets.kitti_raw import calibration_entry, with_scan
from uq_perception.io.image_files import read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import BoxLabel, Sample

CAMERAS = (2, 3)
DRIVE = "unknown_drive_objects"  # its frames are shuffled, so none may be held out


def is_split(folder: Path) -> bool:
    has_images = any((folder / f"image_{number}").is_dir() for number in CAMERAS)
    has_own = (folder / "calib").is_dir() or (folder / "label_2").is_dir()
    return has_images and has_own and not (folder / "calib.txt").is_file()


def open_split(folder: Path) -> Recording:
    folder = folder.resolve()
    number = next(number for number in CAMERAS if (folder / f"image_{number}").is_dir())

    def read(image: Path) -> Sample:
        sample = Sample(f"{folder.name}_{image.stem}", read_rgb(image), drive=DRIVE, kitti=True)
        if not (folder / "calib").is_dir():  # an archive of its own
            return sample
        calibration = folder / "calib" / f"{image.stem}.txt"
        p = calibration_entry(calibration, f"P{number}", (3, 4))
        offset_m = np.linalg.solve(p[:, :3], p[:, 3])  # of camera 0, which the rest is given in
        sample = replace(sample, camera=Camera(p[0, 0], p[1, 1], p[0, 2], p[1, 2]))
        if number == 2 and (labels := folder / "label_2" / f"{image.stem}.txt").is_file():
            sample = replace(
                sample, boxes=tuple(_moved(one, offset_m) for one in read_boxes(labels))
            )
        if not (scan := folder / "velodyne" / f"{image.stem}.bin").is_file():
            return sample
        rectification = calibration_entry(calibration, "R0_rect", (3, 3))
        camera_from_lidar = np.eye(4)
        camera_from_lidar[:3] = rectification @ calibration_entry(
            calibration, "Tr_velo_to_cam", (3, 4)
        )
        camera_from_lidar[:3, 3] += offset_m
        return with_scan(sample, scan, camera_from_lidar)

    return of_items(folder.name, images_in(folder / f"image_{number}"), read)


def _moved(label: BoxLabel, offset_m: np.ndarray) -> BoxLabel:
    if label.cuboid is None:
        return label
    centre_m = tuple((label.cuboid.centre_m + offset_m).tolist())
    return label._replace(cuboid=label.cuboid._replace(centre_m=centre_m))
