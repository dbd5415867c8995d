"""std_msgs Header."""

from typing import Any

NS_PER_S = 10**9


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)
