"""Starts and ends a ROS process, and is the node's entry point."""

import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import rclpy
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from uq_perception.errors import PerceptionError
from uq_perception.ros.launching import NAME
from uq_perception.ros.node import PerceptionNode
from uq_perception.ros.transport import profile_setting
from uq_perception.ros.worker import any_worker_running
from uq_perception.system.heap import keep_freed_memory


class _RosLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:  # rclpy allows one severity a line
            get_logger(NAME).warning(record.getMessage())
        else:
            get_logger(NAME).info(record.getMessage())


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # launch repeats the terminal's signal
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def ros_context(arguments: list[str]) -> Iterator[None]:
    """Starts ROS without its signal handlers, which would tear it down under our threads."""
    if (Path(sys.prefix) / "share" / "ament_index").is_dir():  # ROS from wheels
        os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    os.environ.update(profile_setting(os.environ))
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise PerceptionError(f"ROS cannot start: {' '.join(str(error).split())}") from None
    try:
        yield
    finally:
        rclpy.shutdown()


def run_executable(body: Callable[[], int], arguments: list[str]) -> int:
    """Runs `body` in a ROS context, logging through ROS and ending quietly on a signal."""
    log = logging.getLogger("uq_perception")
    log.handlers = [_RosLog()]
    log.propagate = False
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        with suppress(KeyboardInterrupt), ros_context(arguments):
            return body()
    except PerceptionError as error:
        get_logger(NAME).error(str(error))
        return 1
    return 0


def _serve(arguments: list[str]) -> int:
    given = (value for flag, value in pairwise(arguments) if flag in ("-p", "--param"))
    node = PerceptionNode(own_names=[value.partition(":=")[0] for value in given])
    try:
        if node.settings.autostart:
            for transition in (node.trigger_configure, node.trigger_activate):
                if transition() != TransitionCallbackReturn.SUCCESS:
                    return 1
        return _spin(node)
    finally:
        node.destroy_node()


def _spin(node: PerceptionNode) -> int:
    try:
        rclpy.spin(node)
    except Exception:
        get_logger(NAME).error(traceback.format_exc())
        return os.EX_SOFTWARE  # and not 1, by which a launch knows a node that cannot start
    return 0


def node_main(arguments: list[str] | None = None) -> int:
    keep_freed_memory()
    arguments = sys.argv if arguments is None else arguments
    status = run_executable(partial(_serve, arguments), arguments)
    if any_worker_running():
        # Python would tear the interpreter down around a native call, which aborts the process.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    return status
