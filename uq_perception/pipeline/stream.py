"""One camera's frames, from picture to result. Every entry point goes through `process`."""

from collections.abc import Collection
from dataclasses import replace

import cv2

from uq_perception.calibration.calibrator import OnlineCalibrator
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Faults
from uq_perception.core.frame import Frame
from uq_perception.core.maps import MAPS, Maps
from uq_perception.core.view import Bonnet, View, rectify
from uq_perception.depth.bars import place_bars
from uq_perception.depth.fusion import fuse
from uq_perception.depth.initial import initial_depth
from uq_perception.depth.motion import MotionMatcher, seen_step
from uq_perception.depth.scale import estimate_scale, scaled
from uq_perception.depth.uncertainty import apply_check
from uq_perception.geometry.camera import Camera, Size, mount_of, mounted, resized
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.geometry.limits import MIN_SIDE_PX
from uq_perception.geometry.mount import UNKNOWN_MOUNT, quarter_turns
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.inputs import size_for_mounted
from uq_perception.model.outputs import NetworkOutput
from uq_perception.objects import detection, ranging
from uq_perception.objects.sized import SizedObjects
from uq_perception.objects.track import Shot
from uq_perception.objects.tracked import TrackState
from uq_perception.objects.tracker import ObjectTracker
from uq_perception.odometry.own_motion import OwnMotion, OwnMotionFilter
from uq_perception.pipeline.checks.history import CameraHistory
from uq_perception.pipeline.checks.picture import check_picture
from uq_perception.pipeline.checks.road import find_road
from uq_perception.pipeline.checks.scene import check_scene
from uq_perception.pipeline.checks.sliver import check_sliver
from uq_perception.pipeline.render import render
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
        self._saved = saved
        self._sized_for: tuple[object, Size] | None = None
        self._history = CameraHistory()
        self._motion = MotionMatcher()
        self._calibrator: OnlineCalibrator | None = None
        self._own_motion = OwnMotionFilter()
        self._tracker = ObjectTracker()

    def process(
        self,
        frame: Frame,
        names: Collection[str] = MAPS,
        size: Size | None = None,
        watch: Stopwatch | None = None,
    ) -> Result:
        """Estimates depth, masks and objects for one frame, and says whether to trust them.

        `names` are the maps to draw, on the rectified image's grid at `size`. They may also hold
        `OBJECTS` and `FEATURES`.
        """
        prior = self.model.prior
        settings = self.settings
        watch = watch or Stopwatch()
        view, faults = self._check_input(frame)
        input_size = self.input_size(view.camera, view.size)
        calibrator = self._calibrator_for(view, faults)
        view = calibrator.begin(view)
        self._motion.start(view, faults)  # tracks beside the network

        output = self.model.infer(view, input_size, names, watch)
        depth = initial_depth(output, view, prior)
        road = find_road(depth, output, view, prior)
        faults += check_scene(output, view, road, prior) + check_sliver(depth, road.plane)

        matched = self._motion.match(frame, depth, faults)
        motion, driving = calibrator.learn_mount(view, matched)
        known = calibrator.scale_prior(frame, output, depth, road.up, faults)
        scale = estimate_scale(known, road.scale, driving)
        depth = fuse(scaled(depth, scale), motion, scale)
        road = road.in_metres(scale, motion)
        self._motion.keep(depth, road.plane, scale, motion)
        own = self._own_motion.update(frame, road.up, matched and seen_step(frame, matched, scale))

        calibration = calibrator.learn_errors(view, depth, motion, scale, faults)
        depth = place_bars(apply_check(depth, calibration.intervals), output, road.plane)
        faults += calibration.faults

        size = size or self._output_size(view)
        maps = render(depth, output, view, _maps_for(names, output), size)
        sized = None
        if output.instances:
            sized = SizedObjects(output.instances, view.size, calibrator.size_gap(depth))
        tracks = self._track(view, maps, depth, sized, own, faults) if OBJECTS in names else ()
        watch.lap("maps")
        return Result(
            view,
            size,
            output,
            depth,
            maps,
            road,
            scale,
            own,
            calibration,
            sized,
            tracks,
            faults,
            prior,
            settings,
        )

    def input_size(self, camera: Camera, size: Size) -> Size:
        """Returns the network's input size for a rectified camera, on the mount that was given.

        It stays while the lens does, whatever the mount becomes: another would need another engine.
        """
        lens = mounted(camera, UNKNOWN_MOUNT), size, quarter_turns(mount_of(camera).up) % 2
        if self._sized_for is None or self._sized_for[0] != lens:
            self._sized_for = lens, size_for_mounted(self.model.manifest, camera, size)
        return self._sized_for[1]

    def forget_calibration(self) -> None:
        """Starts afresh, without what was measured or restored."""
        self._saved = None
        self._calibrator = None
        self._motion = MotionMatcher()

    def _check_input(self, frame: Frame) -> tuple[View, Faults]:
        """Rectifies a frame, and finds the faults that need no network."""
        view = rectify(frame, self._bonnet)
        faults, blank = check_picture(frame.rgb, frame.mount.roll_deg or 0, self._bonnet)
        view = replace(view, blank=blank)
        faults += self._history.check(view, self.settings.max_frame_age, self._motion.speed_m_s)
        return view, frame.faults + faults

    def _calibrator_for(self, view: View, faults: Faults) -> OnlineCalibrator:
        """Starts afresh for another lens or mount. A faulty frame may not discard what is known."""
        calibrator = self._calibrator
        if calibrator is None or not calibrator.serves(view):
            calibrator = OnlineCalibrator(view, self.model.prior, self._saved)
        if faults.may_learn:
            self._calibrator = calibrator
        return calibrator

    def _output_size(self, view: View) -> Size:
        scale = self.settings.output_scale
        width, height = (max(MIN_SIDE_PX, round(side * scale)) for side in view.size)
        return width, height

    def _track(
        self,
        view: View,
        maps: Maps,
        depth: DepthField,
        sized: SizedObjects | None,
        own: OwnMotion,
        faults: Faults,
    ) -> tuple[TrackState, ...]:
        if not faults.image_is_live:
            return ()
        size = image_size(maps.depth)
        camera = resized(view.camera, view.size, size)
        found = detection.find_objects(maps, depth.error, sized, camera, detection.WEAK_SCORE)
        grey = resize_image(cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY), size)
        return self._tracker.update(
            found, Shot(view.frame.time_s, grey, camera, own, faults.trusted)
        )


def _maps_for(names: Collection[str], output: NetworkOutput) -> Collection[str]:
    if OBJECTS not in names:
        return names
    return {*names, *(ranging.NEEDS if output.instances else detection.NEEDS)}
