"""The node's parameters, each with one default, range and description."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.node import Node

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import MAX_HEIGHT_M, MAX_PITCH_DEG, Mount
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.inference.backends import BackendName
from uq_perception.pipeline.settings import StreamSettings
from uq_perception.system.validation import first_error


class Parameters(StreamSettings):
    """One camera's parameters. Only those in `LIVE` may change once configured."""

    model: str = Field(
        default="", description="A model folder, or fast; empty for the default model"
    )
    backend: BackendName = Field(default="auto", description="What runs the model")
    image_transport: Literal["raw", "compressed"] = Field(
        default="raw", description="Subscribe to image, or to image/compressed"
    )
    rectified: bool = Field(
        default=True, description="The input is rectified (use P), not raw (use K and D)"
    )
    camera_info_url: str = Field(
        default="", description="A calibration YAML to use in place of the topic"
    )
    bonnet_mask: str = Field(
        default="", description="An image of the input's size, white on the vehicle itself"
    )
    camera_height: float = Field(
        default=0.0, ge=0.0, le=MAX_HEIGHT_M, description="Metres above the road; 0 if unknown"
    )
    camera_pitch: float = Field(
        default=math.nan,
        ge=-MAX_PITCH_DEG,
        le=MAX_PITCH_DEG,
        description="Degrees, positive looking down; .nan if unknown",
    )
    camera_roll: float = Field(
        default=math.nan,
        ge=-180.0,
        le=180.0,
        description="Degrees, positive with the right side down; .nan if unknown",
    )
    base_frame: str = Field(
        default="", description="A TF frame whose z = 0 is the road; overrides the three above"
    )
    camera_x: float = Field(
        default=0.0, ge=-30.0, le=30.0, description="Metres ahead of base_frame; see camera_yaw"
    )
    camera_y: float = Field(
        default=0.0, ge=-30.0, le=30.0, description="Metres left of base_frame; see camera_yaw"
    )
    camera_yaw: float = Field(
        default=math.nan,
        ge=-180.0,
        le=180.0,
        description="Degrees to the left. If set, the camera_ parameters place it, and TF does not",
    )
    point_type: Literal["xyzrgb", "xyzirc"] = Field(
        default="xyzrgb", description="The clouds' fields: colour and uncertainty, or Autoware's"
    )
    depth_encoding: Literal["32FC1", "16UC1"] = Field(
        default="32FC1", description="Of the depth topic: metres, or millimetres to 65.5 m"
    )
    self_calibration_file: str = Field(
        default="", description="Where to keep what is measured while driving, for the next start"
    )
    autostart: bool = Field(
        default=True, description="Configure and activate without a lifecycle manager"
    )

    @field_validator("camera_pitch", "camera_roll", "camera_yaw", mode="wrap")
    @classmethod
    def _nan_is_unknown(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        return value if isinstance(value, float) and math.isnan(value) else validate(value)

    @property
    def mount(self) -> Mount:
        angles_deg = (self.camera_pitch, self.camera_roll)
        return Mount(
            self.camera_height or None, *(None if math.isnan(a) else a for a in angles_deg)
        )

    @property
    def calibration_path(self) -> Path | None:
        return Path(self.self_calibration_file).expanduser() if self.self_calibration_file else None

    @property
    def asks_tf(self) -> bool:
        return bool(self.base_frame) and math.isnan(self.camera_yaw)

    @property
    def place(self) -> PlanarPose | None:
        """The camera's place in `base_frame`, where the parameters give it."""
        if not self.base_frame or self.asks_tf:
            return None
        return PlanarPose(self.camera_x, self.camera_y, self.camera_yaw)

    def changed(self, values: Mapping[str, object]) -> "Parameters":
        """Returns the parameters with these values, or an error that says what is allowed."""
        if unknown := values.keys() - FIELDS.keys():
            raise PerceptionError(f"there is no parameter {min(unknown)!r}")
        try:
            return Parameters.model_validate(dict(self) | dict(values))
        except ValidationError as error:
            allowed = {name: _allowed(name) for name in values}
            raise PerceptionError(first_error(error, allowed)) from None


FIELDS = Parameters.model_fields
MOUNT = ("camera_height", "camera_pitch", "camera_roll", "camera_x", "camera_y", "camera_yaw")
LIVE = {*StreamSettings.model_fields, *MOUNT}


def _limits(name: str) -> list[float]:
    rules = FIELDS[name].metadata
    return [getattr(rule, end) for end in ("ge", "le") for rule in rules if hasattr(rule, end)]


def _allowed(name: str) -> str:
    if choices := get_args(FIELDS[name].annotation):
        return f"one of {', '.join(choices)}"
    if limits := _limits(name):
        return "a float from {} to {}".format(*limits)
    return f"a {type(FIELDS[name].default).__name__}"


def declare(node: Node) -> Parameters:
    """Declares every parameter, and checks the values that the node was started with."""
    parameters = Parameters()
    for name, field in FIELDS.items():
        descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True)
        value = node.declare_parameter(name, field.default, descriptor).value
        parameters = parameters.changed({name: value})
        # Limited afterwards, so that a bad start value is refused in our words above.
        descriptor.additional_constraints = ", ".join(get_args(field.annotation))
        limits = _limits(name)
        if limits and math.isnan(field.default):  # rclpy would refuse NaN as out of any range
            descriptor.additional_constraints = "from {} to {}, or .nan".format(*limits)
        elif limits:
            span = FloatingPointRange(from_value=limits[0], to_value=limits[1])
            descriptor.floating_point_range = [span]
        descriptor.type = node.get_parameter_type(name)
        node.set_descriptor(name, descriptor)
    return parameters
