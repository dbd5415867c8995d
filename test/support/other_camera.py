"""KITTI frames made to look like another vehicle's."""

from dataclasses import replace

import numpy as np

from uq_perception.io.sample import LidarSweep

RANGE_FACTOR = 1.25
CAMERA_FROM_LIDAR = np.array(
    [[0, -1, 0, 0.06], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1.0]]
)


def as_other_camera(sample):
    """Longer ranges, a shifted crop and a colour cast."""
    crop, camera = np.s_[20:, 90:1200], sample.camera
    return replace(
        sample,
        rgb=(sample.rgb[crop] * np.array([1.1, 0.95, 0.75])).clip(0, 255).astype(np.uint8),
        camera=replace(camera, cx=camera.cx - 90, cy=camera.cy - 20, height_m=None),
        depth_m=RANGE_FACTOR * sample.depth_m[crop],
        scan=None,
        kitti=False,
    )


def with_scan(sample):
    """Its depth map as the scan of a LiDAR that is mounted as KITTI's, and nothing else."""
    rows, columns = np.nonzero(sample.depth_m)
    camera, z = sample.camera, sample.depth_m[rows, columns]
    seen = [(columns - camera.cx) / camera.fx * z, (rows - camera.cy) / camera.fy * z, z, z * 0 + 1]
    points = np.linalg.solve(CAMERA_FROM_LIDAR, seen).T.astype(np.float32, order="C")
    return replace(sample, depth_m=None, scan=LidarSweep(points, CAMERA_FROM_LIDAR))
