"""One camera's frames, from picture to result. Every entry point goes through `process`."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from uq_perception.calibration.saved import SavedCalibration
from uq_perception.core.faults import (
    MIXED_CAMERAS,
    MOUNT_CHANGED,
    MOUNT_MISMATCH,
    UNFAMILIAR,
    Faults,
    image_is_live,
)
from uq_perception.core.frame import Frame
from uq_perception.core.view import Bonnet, View, blank_out, rectify
from uq_perception.geometry.camera import Size, mount_of, mounted, resized, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.geometry.levelling import Levelling, levelling
from uq_perception.geometry.limits import MIN_SIDE_PX
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.inference.loaded_model import THUMBNAIL_SIZE, Inference, LoadedModel
from uq_perception.inference.scene import Orientation
from uq_perception.model.graph import FEATURES, Tensors
from uq_perception.objects import detection as objects
from uq_perception.objects.ranging import FrameSigma
from uq_perception.objects.tracker import ObjectTracker, TrackedObject
from uq_perception.pipeline.checks.history import CameraHistory
from uq_perception.pipeline.checks.picture import check_picture
from uq_perception.pipeline.checks.relative import check_scale
from uq_perception.pipeline.checks.road import RoadCheck, check_road
from uq_perception.pipeline.checks.scene import check_orientation, check_soil
from uq_perception.pipeline.driving import Driving, MotionReport, corrected_road, sketch_of
from uq_perception.pipeline.prediction import MAPS, Prediction
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.settings import StreamSettings
from uq_perception.system.stopwatch import Stopwatch

OBJECTS = "objects"


class CameraStream:
    """Holds what belongs to one camera. Any number of streams may share a model."""

    def __init__(
        self,
        model: LoadedModel,
        settings: StreamSettings | None = None,
        bonnet: Bonnet | None = None,
        saved: SavedCalibration | None = None,
    ) -> None:
        self.model = model
        self.settings = settings or StreamSettings()
        self._bonnet = bonnet
        self._history = CameraHistory()
        self._driving = Driving(model.manifest, saved)
        self._tracker = ObjectTracker()

    def process(
        self,
        frame: Frame,
        names: Collection[str] = MAPS,
        size: Size | None = None,
        watch: Stopwatch | None = None,
    ) -> Result:
        """Runs the model on one frame, and lists the faults found in that frame.

        Only the maps in `names` are made. They lie on the rectified image's grid, at `size`.
        With `OBJECTS` among the names, things are found and followed too, and with `FEATURES` the
        result has those.
        """
        watch = watch or Stopwatch()
        tracked = OBJECTS in names
        names = {*names, *objects.NEEDS} - {OBJECTS} if tracked else names
        names = {*names, "depth"} if "uncertainty" in names else names
        view = rectify(frame, self._bonnet)
        size = size or self._output_size(view)

        picture_faults, blank = check_picture(frame.rgb, frame.mount.roll_deg or 0, self._bonnet)
        faults = {**frame.faults, **picture_faults}
        faults |= self._history.check(frame, self.settings.max_frame_age)
        as_given = self._levelling(view)
        clear = image_is_live(faults) and MIXED_CAMERAS not in faults
        view = self._driving.begin(frame, view, clear=clear)

        level = self._levelling(view) if self._driving.active else as_given
        inference = self.model.infer(
            level.level(view.rgb),
            level.upright,
            names,
            level.upright_map_size(size),
            watch,
            sketched=self._driving.active,
        )
        features = inference.maps.pop(FEATURES, None)
        maps = {name: level.restore(values, size) for name, values in inference.maps.items()}

        thumbnail = level.restore(inference.thumbnail, THUMBNAIL_SIZE)
        if (hidden := view.hidden(THUMBNAIL_SIZE, blank)) is not None:
            thumbnail[hidden] = np.nan
        road = self._check_road(view, thumbnail[..., :2], inference.orientation)
        faults |= check_scale(inference.coarse, road_seen=road.seen)
        _rescale(maps, road.scale)
        shared_sigma, motion = inference.constants.camera_sigma, None
        if self._driving.active:
            net = sketch_of(view, level, inference, blank, road.scale)
            corrected, motion = self._driving.correct(frame, view, net, shared_sigma, maps)
            road, shared_sigma = corrected_road(road, corrected, net), corrected.shared_sigma
        blank_out(maps, view.hidden(size, blank))

        faults |= road.faults | (motion.faults if motion else {})
        faults |= check_orientation(inference.orientation, mount_of(level.upright))
        faults = check_soil(thumbnail[..., 2]) | faults
        prediction = self._judge(
            frame, maps, inference, faults, self._frame_sigma(level, shared_sigma)
        )
        result = Result(
            view=view,
            size=size,
            prediction=prediction,
            road=road.road,
            up=road.up,
            depth_scale=road.scale,
            shared_sigma=shared_sigma if road.seen else 0.0,
            calibrated=prediction.trusted and self._is_calibrated(as_given, motion),
            confidence=self.settings.confidence,
            roadside_is_free=self.settings.roadside_is_free,
            calibration=self.model.manifest.calibration,
            motion=motion,
            place=frame.place,
            features=None if features is None else level.restore_vectors(features[0]),
        )
        if tracked:
            result = replace(result, objects=self._track(frame, result))
        watch.lap("maps")
        return result

    def _track(self, frame: Frame, result: Result) -> tuple[TrackedObject, ...]:
        if not image_is_live(result.prediction.faults):
            return ()
        sightings = objects.find_objects(result.prediction, result.camera)
        return self._tracker.update(sightings, result.rgb, frame.stamp_ns, result.confidence)

    def _output_size(self, view: View) -> Size:
        scale = self.settings.output_scale
        width, height = (max(MIN_SIDE_PX, round(side * scale)) for side in view.size)
        return width, height

    def _levelling(self, view: View) -> Levelling:
        mount = self.model.manifest.network_mount(mount_of(view.camera))
        return levelling(mounted(view.camera, mount), view.size)

    def _check_road(self, view: View, thumbnail: np.ndarray, seen: Orientation | None) -> RoadCheck:
        manifest, camera = self.model.manifest, view.camera
        if manifest.fitted:
            camera = mounted(camera, mount_of(camera).with_defaults(manifest.mount))
        small = resized(camera, view.size, THUMBNAIL_SIZE)
        pitch_deg = seen.pitch_deg if seen and seen.upright else None
        return check_road(thumbnail, small, fitted=manifest.fitted, seen_pitch_deg=pitch_deg)

    def _is_calibrated(self, level: Levelling, motion: MotionReport | None) -> bool:
        if motion and (motion.calibrated or MOUNT_CHANGED in motion.warnings):
            return motion.calibrated
        view_rad = view_angles_rad(level.upright, *level.upright_size)
        return self.model.manifest.is_calibrated_for(view_rad, mount_of(level.upright))

    def _frame_sigma(self, level: Levelling, shared_sigma: float) -> FrameSigma:
        manifest = self.model.manifest
        if manifest.fitted:  # nothing has shown that its things are placed better than its pixels
            return FrameSigma(math.inf)
        camera = view_angles_rad(level.upright, *level.upright_size), mount_of(level.upright)
        strange = manifest.strangeness(*camera) * manifest.calibration.other_camera_sigma
        return FrameSigma(shared_sigma, strange and strange / manifest.camera_sigma(*camera))

    def _judge(
        self,
        frame: Frame,
        maps: Tensors,
        inference: Inference,
        faults: Faults,
        frame_sigma: FrameSigma,
    ) -> Prediction:
        manifest = self.model.manifest
        if inference.novelty > manifest.novelty_threshold:
            faults = faults | {UNFAMILIAR: f"the scene's novelty is {inference.novelty:.2f}"}
        turned = inference.orientation is not None and not inference.orientation.upright
        contradicted = turned or (MOUNT_MISMATCH in faults and frame.mount != UNKNOWN_MOUNT)
        return Prediction(
            **dict.fromkeys(MAPS) | maps,  # type: ignore[arg-type]
            novelty=inference.novelty,
            unfamiliar=UNFAMILIAR in faults or contradicted,
            _calibration=manifest.calibration,
            faults=faults,
            _input_size=image_size(frame.rgb),
            _frame_sigma=frame_sigma,
        )


def _rescale(maps: Tensors, scale: float) -> None:
    if scale != 1:
        for name in maps.keys() & {"depth", "uncertainty"}:
            maps[name] *= scale
