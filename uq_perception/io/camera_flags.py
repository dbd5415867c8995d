"""What the command line says of the camera: its intrinsics, and its mount."""

from dataclasses import dataclass, replace

from uq_perception.core.faults import DroppedFrameError, Fault
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size, camera_from_fov, mount_of, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import UNKNOWN_MOUNT, Mount
from uq_perception.geometry.rectify import Lens
from uq_perception.io.messages.calibration_file import read_calibration
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.sample import Sample


@dataclass(frozen=True)
class CameraFlags:
    """The user's description of the camera, which overrides the input's."""

    info: CameraInfo | None = None
    fov_deg: float | None = None
    raw: bool = False  # images are not rectified: use K and D, not P
    mount: Mount = UNKNOWN_MOUNT
    base_frame: str | None = None  # on the road, in a bag's TF
    info_file: str | None = None  # gives `info`, once it is known which of its cameras is meant

    def for_topic(self, image_topic: str | None) -> "CameraFlags":
        if self.info_file is None:
            return self
        return replace(self, info=read_calibration(self.info_file, image_topic), info_file=None)

    @property
    def has_intrinsics(self) -> bool:
        return any(given is not None for given in (self.info, self.info_file, self.fov_deg))

    def lens(self, size: Size) -> Lens | None:
        if self.info:
            return self.info.lens(size, rectified=not self.raw)
        if self.fov_deg is None:
            return None
        camera = camera_from_fov(self.fov_deg, *size)
        return Lens(camera, camera)

    def applied(self, sample: Sample, mount: Mount = UNKNOWN_MOUNT) -> Sample:
        """Returns the sample with these flags in force. `mount` is what its reader found."""
        own = mount_of(sample.camera) if sample.camera else UNKNOWN_MOUNT
        try:
            if lens := self.lens(image_size(sample.rgb)):
                sample = replace(sample, camera=lens.source, lens=lens)
        except PerceptionError as error:
            raise DroppedFrameError(Fault.NO_INTRINSICS, f"{sample.name}: {error}") from None
        if sample.camera is None:
            return sample
        mount = self.mount.with_defaults(mount).with_defaults(own)
        return replace(sample, camera=mounted(sample.camera, mount))
