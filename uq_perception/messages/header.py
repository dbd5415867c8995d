"""std_msgs Header."""

import struct
from typing import Any

NS_PER_S = 10**9


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)


def cdr_stamp_ns(cdr: bytes) -> int:
    """Of a serialised message that starts with a header, without decoding the rest."""
    seconds, nanoseconds = struct.unpack_from("<iI" if cdr[1] else ">iI", cdr, 4)
    return int(seconds * NS_PER_S + nanoseconds)
