"""Intrinsics from the command line, for inputs that lack them."""

from dataclasses import dataclass

from uq_perception.errors import PerceptionError
from uq_perception.messages.camera_info import CameraInfo, Lens
from uq_perception.runtime.camera import Camera, camera_from_fov
from uq_perception.runtime.graph import Size


@dataclass(frozen=True)
class Intrinsics:
    info: CameraInfo | None = None
    fov_deg: float | None = None
    raw: bool = False  # images are not rectified: use K and D, not P

    @property
    def given(self) -> bool:
        return self.info is not None or self.fov_deg is not None

    def lens(self, size: Size) -> Lens | None:
        if self.info:
            return self.info.lens(size, rectified=not self.raw)
        if self.fov_deg is None:
            return None
        camera = camera_from_fov(self.fov_deg, *size)
        return Lens(camera, camera)

    def camera(self, size: Size) -> Camera | None:
        return lens.source if (lens := self.lens(size)) else None


def required(camera: Camera | None, name: str) -> Camera:
    if camera is None:
        raise PerceptionError(
            f"{name} has no intrinsics, which metric depth needs; "
            "give --camera-info YAML or --fov DEGREES (or, for a bag, --info-topic)"
        )
    return camera
