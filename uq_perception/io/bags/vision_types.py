"""The layout of vision_msgs 4's Detection3DArray, which rosbags does not know."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

FIELDS = {
    "ObjectHypothesis": ("string class_id", "float64 score"),
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis",
        "geometry_msgs/PoseWithCovariance pose",
    ),
    "BoundingBox3D": ("geometry_msgs/Pose center", "geometry_msgs/Vector3 size"),
    "Detection3D": (
        "std_msgs/Header header",
        "ObjectHypothesisWithPose[] results",
        "BoundingBox3D bbox",
        "string id",
    ),
    "Detection3DArray": ("std_msgs/Header header", "Detection3D[] detections"),
}


@cache
def vision_types() -> Typestore:
    """Returns a type store for writing only, as an input may hold an older layout of these."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, fields in FIELDS.items():
        store.register(get_types_from_msg("\n".join(fields), f"vision_msgs/msg/{name}"))
    return store
