"""From an image message to a result, and to what is doubtful about it."""

import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uq_perception.data.image_files import read_rgb
from uq_perception.errors import PerceptionError
from uq_perception.messages.calibration_file import read_calibration
from uq_perception.messages.camera_info import Lens
from uq_perception.messages.header import stamp_ns
from uq_perception.messages.image import image_rgb
from uq_perception.ros.inbox import Frame, Inbox
from uq_perception.ros.outputs import Result
from uq_perception.ros.parameters import Settings
from uq_perception.runtime.camera import scaled
from uq_perception.runtime.exposure import blindness
from uq_perception.runtime.graph import Size
from uq_perception.runtime.ground import Ground
from uq_perception.runtime.limits import MIN_SIDE_PX, check_principal_point
from uq_perception.runtime.model_folder import ModelFolder
from uq_perception.runtime.pipeline import Pipeline
from uq_perception.runtime.rectify import rectification
from uq_perception.runtime.stopwatch import Stopwatch

FROZEN_S, FROZEN_FRAMES = 1.5, 3


class DroppedFrameError(Exception):
    """A frame that gets no outputs, and the kind of fault that is to blame."""

    def __init__(self, kind: str, cause: object) -> None:
        super().__init__(str(cause))
        self.kind = kind


class _Repeats:
    """Notices a value that has stopped changing."""

    def __init__(self) -> None:
        self._value, self._since_s, self._count = -1, 0.0, 0

    def stuck(self, value: int, now_s: float) -> bool:
        if value != self._value:
            self._value, self._since_s, self._count = value, now_s, 0
        self._count += 1
        return self._count >= FROZEN_FRAMES and now_s - self._since_s > FROZEN_S


class Processor:
    """Holds what the node loads when it is configured."""

    def __init__(self, settings: Settings, find_ground: Callable[[Any], Ground] | None) -> None:
        url, mask = settings.camera_info_url, settings.bonnet_mask
        self._info = read_calibration(url) if url else None
        bonnet = read_rgb(Path(mask).expanduser()).max(axis=2) if mask else None
        self._find_ground = find_ground
        self._pixels, self._stamps = _Repeats(), _Repeats()
        self._hidden = lru_cache(maxsize=2)(partial(_hidden, bonnet))
        self.pipeline = Pipeline(ModelFolder(settings.model), settings.backend)
        self.calibrated = self.pipeline.manifest.calibration.drives > 0

    def __call__(
        self,
        frame: Frame,
        inbox: Inbox,
        settings: Settings,
        names: Collection[str],
        watch: Stopwatch,
    ) -> tuple[Result, dict[str, str]]:
        """The result with these of `maps.ALL_MAPS`, and the faults that it was served despite."""
        try:
            rgb = image_rgb(frame.message)
        except PerceptionError as error:
            raise DroppedFrameError("bad frame", error) from None
        size = rgb.shape[1], rgb.shape[0]
        lens = self._lens(frame, inbox, size, rectified=settings.rectified)
        faults = self._camera_faults(frame, rgb, settings.max_frame_age)
        width, height = (max(MIN_SIDE_PX, round(side * settings.output_scale)) for side in size)
        hidden = self._hidden(lens, size, (width, height))
        if lens.needs_rectifying:
            rgb = rectification(lens.source, lens.pinhole, size, lens.rotation)(rgb)

        ground = None
        try:
            ground = self._find_ground(frame.message) if self._find_ground else None
        except PerceptionError as error:
            faults["no transform"] = str(error)
        height_m = ground.camera_height_m if ground else settings.camera_height or None
        camera = replace(lens.pinhole, height_m=height_m)

        estimate = self.pipeline(rgb, camera, names, (width, height), watch, settings.confidence)
        if hidden is not None:
            estimate.blank_out(hidden)
        prediction, bounds_m = estimate.prediction, (estimate.lower_m, estimate.upper_m)
        if prediction.unfamiliar:
            faults["unfamiliar"] = f"the scene's novelty is {prediction.novelty:.2f}"
        trusted = not faults.keys() & {"unfamiliar", "blinded", "frozen"}
        if (width, height) != size:
            camera = scaled(camera, width / size[0], height / size[1])
        watch.lap("maps")
        return Result(
            rgb,
            (width, height),
            prediction,
            camera,
            lens.rotation,
            ground,
            bounds_m,
            settings.confidence,
            trusted,
        ), faults

    def _lens(self, frame: Frame, inbox: Inbox, size: Size, *, rectified: bool) -> Lens:
        info = self._info or inbox.info_for(frame, size)
        try:
            if info is None:
                raise PerceptionError("no camera_info has arrived, and camera_info_url is not set")
            lens = info.lens(size, rectified=rectified)
            check_principal_point(lens.pinhole, *size)
        except PerceptionError as error:
            raise DroppedFrameError("no calibration", error) from None
        return lens

    def _camera_faults(self, frame: Frame, rgb: np.ndarray, max_age_s: float) -> dict[str, str]:
        faults = {}
        if self._stamps.stuck(stamp_ns(frame.message), frame.arrived_s):
            faults["frozen"] = "the stamp does not advance"
        if cause := blindness(rgb):
            faults["blinded"] = cause
        elif self._pixels.stuck(zlib.crc32(rgb[::8].tobytes()), frame.arrived_s):
            faults["frozen"] = "the same picture keeps arriving"
        if frame.age_s > max_age_s:
            faults["stale"] = f"frames arrive {frame.age_s:.1f} s old (for a bag, set use_sim_time)"
        return faults


def _hidden(bonnet: np.ndarray | None, lens: Lens, size: Size, output: Size) -> np.ndarray | None:
    """A bool map of the output's size, set where the rectified image does not show the scene."""
    hidden = None
    if bonnet is not None:
        if abs(bonnet.shape[1] * size[1] / (bonnet.shape[0] * size[0]) - 1) > 0.02:
            cause = "bonnet_mask is {} x {}, but the image is {} x {}"
            raise DroppedFrameError("no calibration", cause.format(*bonnet.shape[::-1], *size))
        hidden = (cv2.resize(bonnet, size) > 127).astype(np.uint8) * np.uint8(255)
    if lens.needs_rectifying:
        warp = rectification(lens.source, lens.pinhole, size, lens.rotation)
        unseen = warp.unseen.view(np.uint8) * np.uint8(255)
        hidden = unseen if hidden is None else unseen | warp(hidden)
    return None if hidden is None else cv2.resize(hidden, output) > 0
