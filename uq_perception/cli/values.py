"""Parsers of flags' values, for argparse's `type`."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size


def whole(minimum: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < minimum:
            raise ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return number


def _number(is_allowed: Callable[[float], bool], allowed: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        with suppress(ValueError):
            if math.isfinite(value := float(text)) and is_allowed(value):
                return value
        raise ArgumentTypeError(f"{text!r} is not a number {allowed}")

    return number


finite = _number(math.isfinite, "such as 0.5")
positive = _number(lambda value: value > 0, "over 0, such as 0.5")
not_negative = _number(lambda value: value >= 0, "of 0 or more, such as 0.5")
share = _number(lambda value: 0.05 <= value <= 1, "from 0.05 to 1")


def size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", text)):
        raise ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1216x352")
    try:
        check_frame_size(int(sides[1]), int(sides[2]))
    except PerceptionError as error:
        raise ArgumentTypeError(str(error)) from None
    return int(sides[1]), int(sides[2])
