"""`uq-perception`: runs a command, and turns a user's mistake into one line."""

import logging
import signal
import sys
import warnings

from PIL import Image

from uq_perception.cli.parser import command_line
from uq_perception.errors import PerceptionError
from uq_perception.io.recording import Skips

MOSTLY_SKIPPED = 3  # the exit status of a run that wrote its result, from under half of an input
MAX_LINE = 800
IN_VENV = "or run it from the .venv that `make venv` makes"


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    is_node = argv[:1] == ["node"] and argv[1:2] == ["--ros-args"]
    arguments = command_line().parse_args(argv[:1] if is_node else argv)
    arguments.argv = argv
    arguments.skips = []
    logging.basicConfig(format="%(message)s")
    logging.getLogger("uq_perception").setLevel(logging.INFO)
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as on Ctrl-C
    try:
        return arguments.run(arguments) or _summarise(arguments.skips)
    except (PerceptionError, OSError) as error:
        cause = _one_line(str(error))
    except ModuleNotFoundError as error:
        remedy = "source ROS 2" if error.name == "rclpy" else "install the extras"
        cause = f"this command needs {error.name}: {remedy}, {IN_VENV}"
    except KeyboardInterrupt:
        print("uq-perception: interrupted", file=sys.stderr)
        return 130
    print(f"uq-perception: {cause}", file=sys.stderr)
    return 1


def _summarise(inputs: list[Skips]) -> int:
    for one in inputs:
        if one.skipped:
            print(f"skipped {one.skipped} of {one.frames} frames of {one.name}")
    return MOSTLY_SKIPPED if any(2 * one.skipped > one.frames for one in inputs) else 0


def _one_line(text: str) -> str:
    line = " ".join(text.splitlines())
    half = MAX_LINE // 2
    return line if len(line) <= MAX_LINE else f"{line[:half]} ... {line[-half:]}"
