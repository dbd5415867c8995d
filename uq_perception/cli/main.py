"""`uq-perception`: runs a command, and turns a user's mistake into one line."""

import logging
import signal
import sys

from uq_perception.cli.parser import command_line
from uq_perception.errors import PerceptionError


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    is_node = argv[:1] == ["node"] and argv[1:2] == ["--ros-args"]
    arguments = command_line().parse_args(argv[:1] if is_node else argv)
    arguments.argv = argv
    logging.basicConfig(format="%(message)s")
    logging.getLogger("uq_perception").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as on Ctrl-C
    try:
        return arguments.run(arguments) or 0
    except (PerceptionError, OSError) as error:
        cause = " ".join(str(error).split("\n"))
    except ModuleNotFoundError as error:
        remedy = (
            "source ROS 2, or run it" if error.name == "rclpy" else "install the extras, or run it"
        )
        cause = f"this command needs {error.name}: {remedy} from the .venv that `make venv` makes"
    except KeyboardInterrupt:
        print("uq-perception: interrupted", file=sys.stderr)
        return 130
    print(f"uq-perception: {cause}", file=sys.stderr)
    return 1
