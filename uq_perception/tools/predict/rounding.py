"""Rounds maps to the precision that they have, after which they compress well."""

import numpy as np

from uq_perception.io.bags.kinds import CLOUD, IMAGE, serialised
from uq_perception.io.bags.reader import Record
from uq_perception.io.messages.cloud import FLOAT32

DROPPED_BITS = 13  # of float32's 23, which moves a value by at most 0.05 %


def rounded(values: np.ndarray) -> np.ndarray:
    """Returns float32 values with their last bits zero. Other types are left as they are."""
    if values.dtype != np.float32:
        return values
    bits = values.view(np.uint32) + np.uint32(1 << DROPPED_BITS - 1)
    near = (bits >> np.uint32(DROPPED_BITS) << np.uint32(DROPPED_BITS)).view(np.float32)
    return np.where(np.isfinite(values) & np.isfinite(near), near, values)


def rounded_record(record: Record) -> Record:
    """Rounds a float image of ours, or the coordinates and uncertainty in one of our clouds."""
    if record.kind not in (IMAGE, CLOUD):
        return record
    message = record.message()
    message.data = np.array(message.data)
    if record.kind == IMAGE and message.encoding == "32FC1":
        message.data = rounded(message.data.view(np.float32)).view(np.uint8)
    elif record.kind == CLOUD and message.width:
        for field in message.fields:
            if field.datatype == FLOAT32 and field.name in ("x", "y", "z", "uncertainty"):
                steps = (message.point_step,)
                column = np.ndarray(message.width, np.float32, message.data, field.offset, steps)
                column[:] = rounded(column.copy())
    return record._replace(cdr=serialised(message))
