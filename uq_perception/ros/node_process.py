"""A node of our own in another process, which nothing else on the network can hear."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import yaml

from uq_perception.errors import PerceptionError
from uq_perception.ros.transport import PROFILE_VARIABLES


def isolate() -> None:
    """Stay on this machine, and out of the domain of a vehicle that may be running on it."""
    others = [n for n in range(1, 101) if str(n) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = str(secrets.choice(others))
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *PROFILE_VARIABLES):
        os.environ.pop(name, None)


@contextmanager
def node_process(
    namespace: str, parameters: dict[str, object]
) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "uq_perception", "node", "--ros-args"]
    command += ["-r", f"__ns:={namespace}"]
    for name, value in parameters.items():
        quoted = yaml.safe_dump(value, default_style='"', allow_unicode=True, width=10**6).strip()
        command += ["-p", f"{name}:={quoted if isinstance(value, str) else value}"]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()


def check_alive(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        raise PerceptionError(f"the node ended with status {process.returncode}")
