"""The values that flags take."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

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


def not_negative(text: str) -> float:
    if finite(text) < 0:
        raise argparse.ArgumentTypeError("must be 0 or more")
    return float(text)


def share(text: str) -> float:
    if not 0.05 <= finite(text) <= 1:
        raise argparse.ArgumentTypeError("must be from 0.05 to 1")
    return float(text)


class Names(argparse.Action):
    """Takes names apart by spaces or commas, with or without the node's prefix."""

    def __call__(self, _: Any, arguments: argparse.Namespace, given: Any, *__: Any) -> None:
        names = ",".join(given).replace(",", " ").split()
        setattr(arguments, self.dest, [name.rpartition("/")[2] for name in names])


def size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1216x352")
    try:
        check_frame_size(int(sides[1]), int(sides[2]))
    except PerceptionError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return int(sides[1]), int(sides[2])
