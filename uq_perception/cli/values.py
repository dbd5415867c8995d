"""The values that flags take."""

import argparse
import math
import re
from collections.abc import Callable

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size


def whole(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def finite(text: str) -> float:
    try:
        if math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.5")


def positive(text: str) -> float:
    if finite(text) <= 0:
        raise argparse.ArgumentTypeError("must be over 0")
    return float(text)


def size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1216x352")
    try:
        check_frame_size(int(sides[1]), int(sides[2]))
    except PerceptionError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return int(sides[1]), int(sides[2])
