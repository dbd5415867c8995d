"""A node of our own in another process, which nothing else on the network can hear."""

import ctypes
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from subprocess import Popen, TimeoutExpired

import yaml

from uq_perception.errors import PerceptionError
from uq_perception.ros.transport import USERS_CHOICES

PR_SET_PDEATHSIG = 1  # from linux/prctl.h


def isolate() -> None:
    """Keeps us on this machine, and out of the domain of a vehicle that may be running on it."""
    others = [n for n in range(1, 101) if str(n) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = str(secrets.choice(others))
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *USERS_CHOICES):
        os.environ.pop(name, None)


@contextmanager
def node_process(namespace: str, parameters: dict[str, object]) -> Iterator[Popen[bytes]]:
    command = [sys.executable, "-m", "uq_perception", "node", "--ros-args"]
    command += ["-r", f"__ns:={namespace}"]
    for name, value in parameters.items():
        style = '"' if isinstance(value, str) else None
        text = yaml.safe_dump(
            value, default_style=style, default_flow_style=True, allow_unicode=True, width=10**6
        )
        command += ["-p", f"{name}:={text.splitlines()[0]}"]
    # The kernel ends the node with us, even if we are killed and cannot.
    end_with_parent = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, int(signal.SIGTERM))
    with Popen(command, preexec_fn=end_with_parent) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(15)
            except TimeoutExpired:
                process.kill()


def check_alive(process: Popen[bytes]) -> None:
    if process.poll() is not None:
        raise PerceptionError(f"the node ended with status {process.returncode}")
