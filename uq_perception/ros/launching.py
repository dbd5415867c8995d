"""What the launch files share: a node that is restarted, and a rig's parameters by camera."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from uq_perception.errors import PerceptionError

NAME = "uq_perception"
CANNOT_START = 1  # the node's exit status
RESPAWN_DELAY_S = 1.0


def perception_node(**options: Any) -> Any:
    """Returns a launch action for the node, which is restarted if it dies.

    One that cannot start would fail again, so that ends the whole launch with an error.
    """
    from launch_ros.actions import Node

    def on_exit(event: Any, context: Any) -> None:
        if event.returncode == CANNOT_START and not context.is_shutdown:
            raise RuntimeError(f"{NAME} cannot start; its own message above says why")

    return Node(
        package=NAME,
        executable="perception_node",
        output="screen",
        respawn=True,
        respawn_delay=RESPAWN_DELAY_S,
        on_exit=on_exit,
        **options,
    )


def node_parameters(tree: object, name: str = "") -> dict[str, Any]:
    """Returns what a parameter file gives our node in any namespace, by dotted names."""
    found: dict[str, Any] = {}
    for key, branch in tree.items() if isinstance(tree, dict) else ():
        if key != "ros__parameters":
            found |= node_parameters(branch, str(key).rpartition("/")[2])
        elif name in (NAME, "*", "**"):
            found |= dict(_flattened(branch))
    return found


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def by_camera(parameters: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns each camera's parameters for a node of its own, from those of a whole rig."""
    cameras = list(map(str, parameters["cameras"]))
    shared = {}
    own: dict[str, dict[str, Any]] = {camera: {} for camera in cameras}
    for name, value in parameters.items():
        camera, _, rest = name.partition(".")
        if camera in own and rest:
            own[camera][rest] = value
        elif rest and camera != "qos_overrides":
            raise PerceptionError(
                f"there is no parameter {name!r}; the cameras are {', '.join(cameras)}"
            )
        elif name != "cameras":
            shared[name] = value
    whole = {camera: shared | values for camera, values in own.items()}
    files = [
        one["self_calibration_file"] for one in whole.values() if one.get("self_calibration_file")
    ]
    if len({Path(file).expanduser().resolve() for file in files}) < len(files):
        raise PerceptionError("each camera needs a self_calibration_file of its own")
    return whole
