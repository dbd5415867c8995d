"""The `cameras` parameter, and each camera's own parameters, such as `front.camera_height`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from uq_perception.errors import PerceptionError
from uq_perception.ros import parameters
from uq_perception.ros.parameters import FIELDS, Parameters

MAX_CAMERAS = 8
NAME_FORM = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*")
ROS_OWN = ("use_sim_time", "qos_overrides", "start_type_description_service")
NEAR_MISS = 0.85  # the likeness of a name to one of ours, from which it is taken for a slip
OF_A_CAMERA = [name for name in FIELDS if name not in ("model", "backend", "autostart")]


@dataclass(frozen=True)
class RigParameters:
    """Each camera's parameters, which are the node's wherever it does not set its own."""

    shared: Parameters
    own: Mapping[str, Mapping[str, object]]  # by camera; a single camera is named ""

    @cached_property
    def cameras(self) -> dict[str, Parameters]:
        cameras = {}
        for name, values in self.own.items():
            try:
                cameras[name] = self.shared.changed(values)
            except PerceptionError as error:
                raise PerceptionError(f"{name}.{error}") from None
        return cameras

    def field(self, parameter: str) -> str | None:
        """Returns which of FIELDS a parameter of the node sets, if any."""
        camera, _, name = parameter.rpartition(".")
        known = OF_A_CAMERA if camera else FIELDS
        return name if name in known and (not camera or camera in self.own) else None

    def changed(self, values: Mapping[str, object]) -> "RigParameters":
        """Returns the rig with these of the node's parameters set, or unset by None."""
        own = {name: dict(settings) for name, settings in self.own.items()}
        shared = {}
        for parameter, value in values.items():
            camera, _, name = parameter.rpartition(".")
            if not camera:
                shared[name] = value
            elif value is None:
                own[camera].pop(name, None)
            else:
                own[camera][name] = value
        rig = RigParameters(self.shared.changed(shared), own)
        files = [one.calibration_path for one in rig.cameras.values()]
        paths = [file.resolve() for file in files if file]
        if len(set(paths)) < len(paths):
            raise PerceptionError("each camera needs a self_calibration_file of its own")
        return rig


def topic_of(camera: str, name: str) -> str:
    """Returns the relative name of a camera's topic. The only camera of a node is named ""."""
    return f"{camera}/{name}" if camera else name


def declare(node: Node, own_names: Collection[str] = ()) -> RigParameters:
    """Declares every parameter, and checks the values that the node was started with.

    `own_names` are those that were surely meant for this node, and not for all by a wildcard.
    """
    shared = parameters.declare(node)
    text = f"The names of up to {MAX_CAMERAS} cameras; unset for a single one"
    descriptor = ParameterDescriptor(description=text, dynamic_typing=True, read_only=True)
    names = _checked(node.declare_parameter("cameras", None, descriptor).value)
    values = {}
    for parameter in (f"{camera}.{name}" for camera in names for name in OF_A_CAMERA):
        text = "For this camera alone; unset for the node's own value"
        descriptor = ParameterDescriptor(description=text, dynamic_typing=True)
        values[parameter] = node.declare_parameter(parameter, None, descriptor).value
    for parameter in sorted(node._parameter_overrides):
        if not (node.has_parameter(parameter) or parameter.startswith(ROS_OWN)):
            _refuse_if_ours(parameter, names, surely=parameter in own_names)
    return RigParameters(shared, {name: {} for name in names or [""]}).changed(values)


def _refuse_if_ours(parameter: str, cameras: list[str], *, surely: bool) -> None:
    """ROS ignores a parameter that nobody declares, which would leave a camera without its mount.

    A wildcard in a file serves other nodes too, so from there only a near miss is a mistake.
    """
    camera, _, name = parameter.rpartition(".")
    known = OF_A_CAMERA if camera else [*FIELDS, "cameras"]
    if not (
        surely or camera in cameras or get_close_matches(name.lower(), known, cutoff=NEAR_MISS)
    ):
        return
    (nearest,) = get_close_matches(name.lower(), known, n=1, cutoff=0)
    hint = f"did you mean {parameter.removesuffix(name) + nearest!r}?"
    if camera and not cameras:
        hint = f"without `cameras`, set {nearest!r}"
    elif camera and camera not in cameras:
        hint = f"the cameras are {', '.join(cameras)}"
    elif camera and name in FIELDS:
        hint = f"all cameras share {name!r}"
    raise PerceptionError(f"there is no parameter {parameter!r}; {hint}")


def _checked(names: object) -> list[str]:
    if names in (None, [], [""]):
        return []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise PerceptionError(
            f"cameras must be a list of names such as [front, rear], not {names!r}"
        )
    if len(names) > MAX_CAMERAS:
        raise PerceptionError(f"a node serves at most {MAX_CAMERAS} cameras, not {len(names)}")
    for name in names:
        if not NAME_FORM.fullmatch(name):
            raise PerceptionError(f"{name!r} cannot be a camera's name: use letters, digits and _")
        if names.count(name) > 1:
            raise PerceptionError(f"cameras names {name} twice")
    return names
