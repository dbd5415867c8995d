"""Structured arrays to sensor_msgs PointCloud2."""

from collections.abc import Callable
from typing import Any

import numpy as np

FLOAT32 = 7  # PointField's code


def cloud_fields(points: np.ndarray, point_field: Callable[..., Any]) -> dict[str, Any]:
    """A PointCloud2's fields but its header, for finite points whose fields are all float32."""
    return {
        "height": 1,
        "width": len(points),
        "fields": [
            point_field(name=name, offset=4 * index, datatype=FLOAT32, count=1)
            for index, name in enumerate(points.dtype.names or ())
        ],
        "is_bigendian": False,
        "point_step": points.itemsize,
        "row_step": points.nbytes,
        "data": points.view(np.uint8),
        "is_dense": True,
    }
