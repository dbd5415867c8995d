"""sensor_msgs PointCloud2, to and from arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError

FLOAT32 = 7  # PointField's codes
FLOAT64 = 8
CODES = {"|u1": 2, "<u2": 4, "<u4": 6, "<f4": FLOAT32}
XYZ = [(axis, "<f4") for axis in "xyz"]
# Autoware's filters refuse a cloud whose fields differ from these in name, order, type or offset.
XYZIRC = np.dtype([*XYZ, ("intensity", "u1"), ("return_type", "u1"), ("channel", "<u2")])
SINGLE_STRONGEST = 1  # Autoware's return type; 0 would mean invalid
MAX_POINTS = 4_000_000  # ten times the densest spinning LiDAR's, or a 2K depth camera's


def cloud_fields(points: np.ndarray, point_field: Callable[..., Any]) -> dict[str, Any]:
    """Returns a PointCloud2's fields but its header, for records with a finite x, y and z."""
    layout: Any = points.dtype.fields or {}
    return {
        "height": 1,
        "width": len(points),
        "fields": [
            point_field(name=name, offset=offset, datatype=CODES[kind.str], count=1)
            for name, (kind, offset, *_) in layout.items()
        ],
        "is_bigendian": False,
        "point_step": points.itemsize,
        "row_step": points.nbytes,
        "data": points.view(np.uint8),
        "is_dense": True,
    }


def as_xyzirc(points: np.ndarray) -> np.ndarray:
    """Returns coloured points in Autoware's layout, with the green level as their intensity."""
    cloud = np.zeros(len(points), XYZIRC)
    for axis in "xyz":
        cloud[axis] = points[axis]
    cloud["intensity"] = points["rgb"].view("<u4") >> 8 & 255
    cloud["return_type"] = SINGLE_STRONGEST
    return cloud


def cloud_xyz(message: Any) -> np.ndarray:
    """Returns float32 N x 3 of the finite points, whatever else the message holds."""
    fields = {field.name: field for field in message.fields}
    data = np.frombuffer(message.data, np.uint8)
    count = message.width * message.height
    if not count:
        return np.zeros((0, 3), np.float32)
    if count > MAX_POINTS:
        raise PerceptionError(f"the point cloud has {count} points, over the limit of {MAX_POINTS}")
    # Some drivers leave row_step at zero.
    strides = (message.row_step or message.width * message.point_step, message.point_step)
    if message.height > 1 and strides[0] < message.width * message.point_step:
        raise PerceptionError(f"the point cloud's row_step of {strides[0]} is too short for a row")
    axes = []
    for name in "xyz":
        if name not in fields or fields[name].datatype not in (FLOAT32, FLOAT64):
            raise PerceptionError(f"the point cloud has no floating-point field {name}")
        order = ">" if message.is_bigendian else "<"
        kind = np.dtype(order + ("f8" if fields[name].datatype == FLOAT64 else "f4"))
        if fields[name].offset + kind.itemsize > message.point_step:
            raise PerceptionError(
                f"the point cloud's point_step of {message.point_step} has no room for {name}"
            )
        try:
            shape = (message.height, message.width)
            axes.append(np.ndarray(shape, kind, data, fields[name].offset, strides).ravel())
        except (TypeError, ValueError):
            raise PerceptionError("the point cloud is truncated") from None
    with np.errstate(all="ignore"):
        xyz_m = np.column_stack(axes).astype(np.float32, copy=False)
        return xyz_m[np.isfinite(xyz_m[:, 0] + xyz_m[:, 1] + xyz_m[:, 2])]
