"""The publishers, and all that makes their messages of a `Result`."""

from uq_perception.ros.outputs.topics import OUTPUTS

__all__ = ["OUTPUTS"]
