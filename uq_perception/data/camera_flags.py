"""What the command line says of the camera: its intrinsics, and its mount."""

from dataclasses import dataclass, replace

from uq_perception.data.sample import Sample
from uq_perception.geometry.camera import Size, camera_from_fov, mount_of, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.geometry.rectify import Lens
from uq_perception.messages.camera_info import CameraInfo


@dataclass(frozen=True)
class CameraFlags:
    """Intrinsics here serve frames that have none. The mount here overrides a frame's own."""

    info: CameraInfo | None = None
    fov_deg: float | None = None
    raw: bool = False  # images are not rectified: use K and D, not P
    mount: Mount = UNKNOWN_MOUNT
    base_frame: str | None = None  # on the road, in a bag's TF

    @property
    def has_intrinsics(self) -> bool:
        return self.info is not None or self.fov_deg is not None

    def lens(self, size: Size) -> Lens | None:
        if self.info:
            return self.info.lens(size, rectified=not self.raw)
        if self.fov_deg is None:
            return None
        camera = camera_from_fov(self.fov_deg, *size)
        return Lens(camera, camera)

    def applied(self, sample: Sample, mount: Mount = UNKNOWN_MOUNT) -> Sample:
        """Returns the sample with these flags in force. `mount` is what its reader found."""
        if sample.camera is None and (lens := self.lens(image_size(sample.rgb))):
            sample = replace(sample, camera=lens.source, lens=lens)
        if sample.camera is None:
            return sample
        mount = self.mount.over(mount).over(mount_of(sample.camera))
        return replace(sample, camera=mounted(sample.camera, mount))
