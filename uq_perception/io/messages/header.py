"""Reads a std_msgs Header."""

import struct
from typing import Any

from uq_perception.core.frame import NS_PER_S


def frame_id(message: Any) -> str:
    """Returns the header's frame without the leading slash that ROS 1 allowed."""
    return str(message.header.frame_id).lstrip("/")


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)


def cdr_stamp_ns(cdr: bytes, *, in_list: bool = False) -> int:
    """Reads the stamp of a serialised message without decoding the rest.

    With `in_list`, it is that of the first of the messages that it holds, as in a MarkerArray.
    """
    offset = 8 if in_list else 4
    seconds, nanoseconds = struct.unpack_from("<iI" if cdr[1] else ">iI", cdr, offset)
    return int(seconds * NS_PER_S + nanoseconds)
