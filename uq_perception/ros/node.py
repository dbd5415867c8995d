"""The lifecycle node. It loads one model, and each camera's `CameraTopics` does the rest."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from uq_perception.core.faults import Fault
from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.ros import rig
from uq_perception.ros.camera import CameraTopics
from uq_perception.ros.odometry import KINDS
from uq_perception.ros.optional import missing_topics
from uq_perception.ros.parameters import LIVE, Parameters
from uq_perception.ros.subscription import MatchingSubscription
from uq_perception.ros.transforms import Transforms

NAME = "uq_perception"
MATCH_PERIOD_S, DIAGNOSTICS_PERIOD_S, JOIN_S = 0.1, 0.5, 3.0


class PerceptionNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__(NAME, **options)
        self._rig = rig.declare(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._model: LoadedModel | None = None
        self._tf = Transforms(self)
        self._cameras = [
            CameraTopics(self, name, partial(self._settings_of, name), self._tf)
            for name in self._rig.cameras
        ]
        self._shared_inputs: list[MatchingSubscription] = []
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(
            MATCH_PERIOD_S, self._match, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        self._refuse_invalid_transitions()
        # A thread, not a timer: it must tick while the executor is busy loading the model.
        self._closing = threading.Event()
        self._reporter = threading.Thread(target=self._report_health, daemon=True)
        self._reporter.start()

    @property
    def settings(self) -> Parameters:
        return self._rig.shared

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._enter("loading the model")
        try:
            self._for_each(CameraTopics.read_files)
            folder = ModelFolder(self.settings.model)
            self._model = LoadedModel(folder, self.settings.backend, len(self._cameras))
        except Exception as error:  # rclpy would swallow it without a word
            self._release()
            return self._failed("configure", error)
        for cause in missing_topics().values():
            self.get_logger().info(cause)
        self._enter("inactive")
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        model = self._model
        assert model is not None  # only a configured node can be activated
        listeners = self._diagnostics.get_subscription_count
        try:
            self._subscribe()
            topics = self._for_each(lambda camera: camera.start(model, listeners))
        except PerceptionError as error:
            self._stop()
            return self._failed("activate", error)
        self.get_logger().info(f"ready: serving {', '.join(topics)} on {model.runner.name}")
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        self._enter("inactive")
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        self._enter("unconfigured")
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        self._enter("finalized")
        return super().on_shutdown(state)

    def destroy_node(self) -> None:
        self._closing.set()
        self._reporter.join()
        self._release()
        super().destroy_node()

    def _settings_of(self, camera: str) -> Parameters:
        return self._rig.cameras[camera]

    def _for_each(self, step: Callable[[CameraTopics], Any]) -> list[Any]:
        results = []
        for camera in self._cameras:
            try:
                results.append(step(camera))
            except PerceptionError as error:
                raise PerceptionError(camera.labelled(str(error))) from None
        return results

    def _enter(self, state: str) -> None:
        for camera in self._cameras:
            camera.health.enter(state)

    def _failed(self, transition: str, error: Exception) -> TransitionCallbackReturn:
        self.get_logger().error(f"cannot {transition}: {error}")
        self._enter(f"cannot {transition}: {error}")
        return TransitionCallbackReturn.FAILURE

    def _refuse_invalid_transitions(self) -> None:
        """Answers an invalid lifecycle request, which rclpy would let raise out of spin."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def guarded(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                self.get_logger().warning(f"refused a lifecycle request: {error}")
                response.success = False
                return response

        service.callback = guarded

    def _on_parameters(self, changes: list[Any]) -> SetParametersResult:
        values = {one.name: one.value for one in changes if self._rig.field(one.name)}
        try:
            changed = self._rig.changed(values)
            if self._model and (fixed := [n for n in values if changed.field(n) not in LIVE]):
                raise PerceptionError(f"{min(fixed)} can change only while unconfigured")
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._rig = changed
        return SetParametersResult(successful=True)

    def _subscribe(self) -> None:
        """Subscribes to what all cameras share, before them, so that it is filed first."""
        lidar, odometry = map(self.resolve_topic_name, ("lidar", "odometry"))
        inputs = self._shared_inputs
        inputs.append(MatchingSubscription(self, PointCloud2, lidar, self._on_scan))
        inputs.append(
            MatchingSubscription(self, Odometry, odometry, self._on_speed, other_kinds=KINDS)
        )

    def _stop(self) -> None:
        while self._shared_inputs:
            self._shared_inputs.pop().close()
        for camera in self._cameras:
            camera.stop()
        deadline_s = time.monotonic() + JOIN_S
        for camera in self._cameras:
            camera.join(deadline_s)

    def _release(self) -> None:
        self._stop()
        self._tf.close()
        self._model = None

    def _match(self) -> None:
        causes = [cause for one in self._shared_inputs if (cause := one.match())]
        for camera in self._cameras:
            for cause in causes:
                camera.fault(Fault.INCOMPATIBLE_QOS, cause)
            camera.match()

    def _on_scan(self, message: PointCloud2) -> None:
        self._tf.listen()
        for camera in self._cameras:
            camera.lidar.put(message)

    def _on_speed(self, message: Any) -> None:
        for camera in self._cameras:
            camera.speeds.put(message)

    def _report_health(self) -> None:
        while not self._closing.wait(DIAGNOSTICS_PERIOD_S):
            try:
                header = Header(stamp=self.get_clock().now().to_msg())
                statuses = [camera.diagnosis(self._model) for camera in self._cameras]
                self._diagnostics.publish(DiagnosticArray(header=header, status=statuses))
            except Exception as error:  # one bad report must not end them all
                for camera in self._cameras:
                    camera.fault(Fault.INTERNAL_ERROR, repr(error))
