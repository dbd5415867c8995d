"""A KITTI raw drive: the left colour camera, and its LiDAR and OXTS where they were downloaded."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from uq_perception.core.speeds import signed_speed
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.poses import transformed
from uq_perception.geometry.projection import depth_map, in_frame
from uq_perception.io.image_files import read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import LidarSweep, Sample
from uq_perception.system.text_files import read_text

MOUNT = Mount(height_m=1.65, pitch_deg=0.0, roll_deg=0.0)
OXTS_VELOCITY = slice(8, 11)  # vf, vl and vu


def calibration_entry(path: Path, key: str, shape: tuple[int, int]) -> np.ndarray:
    if not path.is_file():
        own = (
            "the day's calibration beside the drive"
            if path.stem.startswith("calib_")
            else "it there"
        )
        raise PerceptionError(f"{path} is missing: unpack {own}")
    for line in read_text(path).splitlines():
        name, _, values = line.partition(":")
        if name.strip() == key:
            try:
                return np.array(values.split(), float).reshape(shape)
            except ValueError:
                break
    raise PerceptionError(f"{path} has no {shape[0]} x {shape[1]} entry {key}")


def read_camera(day: Path, number: int = 2) -> Camera:
    p = calibration_entry(day / "calib_cam_to_cam.txt", f"P_rect_0{number}", (3, 4))
    return mounted(Camera(p[0, 0], p[1, 1], p[0, 2], p[1, 2]), MOUNT)


def read_lidar_pose(day: Path) -> np.ndarray:
    """Reads the LiDAR's pose. It includes camera 2's offset, so its P must have none."""
    cameras = day / "calib_cam_to_cam.txt"
    lidar = day / "calib_velo_to_cam.txt"
    rotation = calibration_entry(lidar, "R", (3, 3))
    translation = calibration_entry(lidar, "T", (3, 1))
    rectification = calibration_entry(cameras, "R_rect_00", (3, 3))
    p = calibration_entry(cameras, "P_rect_02", (3, 4))
    transform = np.eye(4)
    transform[:3] = rectification @ np.hstack([rotation, translation])
    transform[:3, 3] += np.linalg.solve(p[:, :3], p[:, 3])
    return transform


def _stamps_ns(path: Path) -> list[int]:
    try:
        lines = filter(None, map(str.strip, read_text(path).splitlines()))
        return np.array(list(lines), "datetime64[ns]").astype(np.int64).tolist()
    except ValueError as error:
        raise PerceptionError(f"cannot read the time stamps {path}: {error}") from None


def with_scan(sample: Sample, path: Path, camera_from_lidar: np.ndarray) -> Sample:
    """Adds a scan file, and as the depth the nearest of its returns in each pixel."""
    if path.stat().st_size % 16:
        raise PerceptionError(f"{path} is truncated")
    points = np.fromfile(path, "<f4").reshape(-1, 4)
    xyz_m = transformed(points[:, :3].astype(float), camera_from_lidar)
    size = image_size(sample.rgb)
    depth_m = depth_map(in_frame(xyz_m, sample.required_camera, size), size)
    return replace(sample, scan=LidarSweep(points, camera_from_lidar), depth_m=depth_m)


def _speed_m_s(path: Path) -> float | None:
    if not path.is_file():
        return None
    try:
        forward, left, up = map(float, read_text(path).split()[OXTS_VELOCITY])
    except ValueError:
        raise PerceptionError(f"{path} is not a line of OXTS numbers") from None
    return signed_speed(forward, left, up)


def read_frame(drive: Path, image: Path, stamp_ns: int | None = None) -> Sample:
    """Reads the frame at `image`, with its scan where the drive has one."""
    name = drive.name.removesuffix("_sync")
    camera = read_camera(drive.parent)
    sample = Sample(f"{name}_{image.stem}", read_rgb(image), camera, name, stamp_ns, kitti=True)
    scan = drive / "velodyne_points" / "data" / f"{image.stem}.bin"
    return with_scan(sample, scan, read_lidar_pose(drive.parent)) if scan.is_file() else sample


def open_drive(drive: Path) -> Recording:
    drive = drive.resolve()
    if drive.name.endswith("_extract"):
        raise PerceptionError(f"{drive} is not rectified; download the drive's _sync archive")
    images = sorted((drive / "image_02" / "data").glob("[0-9]" * 10 + ".*g"))
    if not images:
        raise PerceptionError(f"{drive} has no frames in image_02/data")
    read_camera(drive.parent)
    stamps_ns = _stamps_ns(drive / "image_02" / "timestamps.txt")
    if int(images[-1].stem) >= len(stamps_ns):
        raise PerceptionError(f"{drive}/image_02/timestamps.txt has no line for {images[-1].name}")

    def read(image: Path) -> Sample:
        sample = read_frame(drive, image, stamps_ns[int(image.stem)])
        return replace(sample, speed_m_s=_speed_m_s(drive / "oxts/data" / f"{image.stem}.txt"))

    return of_items(drive.name, images, read, [stamps_ns[int(image.stem)] for image in images])
