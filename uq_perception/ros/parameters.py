"""The node's parameters: one default, range and description each."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.node import Node

from uq_perception.errors import PerceptionError
from uq_perception.runtime.backends import BACKENDS


def _parameter(default: object, description: str, **limits: object) -> Any:
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True)
class Settings:
    model: str = _parameter("", "A model folder; empty for the default model")
    backend: str = _parameter("auto", "What runs the model", choices=BACKENDS)
    image_transport: str = _parameter(
        "raw", "Subscribe to image, or to image/compressed", choices=("raw", "compressed")
    )
    rectified: bool = _parameter(True, "The input is rectified (use P), not raw (use K and D)")
    camera_info_url: str = _parameter("", "A calibration YAML to use in place of the topic")
    bonnet_mask: str = _parameter("", "An image of the input's size, white on the vehicle itself")
    camera_height: float = _parameter(0.0, "Metres above the road; 0 if unknown", span=(0.0, 5.0))
    base_frame: str = _parameter("", "A TF frame whose z = 0 is the road; overrides camera_height")
    confidence: float = _parameter(
        0.9, "Probability that the interval holds the truth", span=(0.5, 0.99), live=True
    )
    output_scale: float = _parameter(
        1.0, "Size of the outputs relative to the input", span=(0.05, 1.0), live=True
    )
    max_frame_age: float = _parameter(
        1.0,
        "Seconds after its stamp at which a frame arrives stale",
        span=(0.01, 3600.0),
        live=True,
    )
    autostart: bool = _parameter(True, "Configure and activate without a lifecycle manager")


SPECS = {spec.name: spec for spec in fields(Settings)}


def changed(settings: Settings, name: str, value: object) -> Settings:
    """The settings with this value, or an error that says what is allowed."""
    kind, limits = type(SPECS[name].default), SPECS[name].metadata
    if kind is float and type(value) is int:  # `output_scale:=1` is an integer to ROS
        value = float(value)
    if type(value) is not kind:
        raise PerceptionError(f"{name} must be a {kind.__name__}, not {value!r}")
    if "choices" in limits and value not in limits["choices"]:
        raise PerceptionError(
            f"{name} must be one of {', '.join(limits['choices'])}, not {value!r}"
        )
    if "span" in limits and not limits["span"][0] <= value <= limits["span"][1]:
        raise PerceptionError(
            "{} must be from {} to {}, not {}".format(name, *limits["span"], value)
        )
    update: dict[str, Any] = {name: value}
    return replace(settings, **update)


def declare(node: Node) -> Settings:
    """Declare every parameter, and check the values that the node was started with."""
    settings = Settings()
    for name, spec in SPECS.items():
        descriptor = ParameterDescriptor(
            description=spec.metadata["description"], dynamic_typing=True
        )
        settings = changed(
            settings, name, node.declare_parameter(name, spec.default, descriptor).value
        )
        # Set afterwards, so that a bad start value is refused in our words above.
        limits = ParameterDescriptor(description=descriptor.description, dynamic_typing=True)
        if "span" in spec.metadata:
            low, high = spec.metadata["span"]
            limits.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        limits.additional_constraints = ", ".join(spec.metadata.get("choices", ()))
        limits.type = node.get_parameter_type(name)
        node.set_descriptor(name, limits)
    return settings
