"""The lifecycle node. It loads one model, and gives each camera a worker that shares it."""

import time
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from uq_perception.calibration.saved import delete_saved, read_saved
from uq_perception.core.faults import NO_FAULTS
from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.stream import CameraStream
from uq_perception.ros import rig
from uq_perception.ros.diagnostics import Diagnostics, Health
from uq_perception.ros.inputs.camera import CameraFiles, CameraInputs, read_files
from uq_perception.ros.inputs.speeds import SPEED_KINDS
from uq_perception.ros.inputs.subscription import MatchingSubscription
from uq_perception.ros.inputs.transforms import NO_TF, Transforms
from uq_perception.ros.launching import NAME
from uq_perception.ros.optional import missing_topics, vision
from uq_perception.ros.outputs.camera import CameraOutputs, create_publishers
from uq_perception.ros.parameters import LIVE, Parameters
from uq_perception.ros.worker import Worker
from uq_perception.system.validation import errors_in

MATCH_PERIOD_S = 0.1
SETTLED_MATCH_PERIOD_S = 0.5  # while every camera sends, as asking DDS is dear
JOIN_S = 3.0


def _errors_of(camera: str) -> AbstractContextManager[None]:
    return errors_in(camera) if camera else nullcontext()


class PerceptionNode(LifecycleNode):
    """Reads its files when configured, and subscribes when activated."""

    def __init__(self, own_names: Collection[str] = (), **options: Any) -> None:
        super().__init__(NAME, **options)
        try:
            self._rig = rig.declare(self, own_names)
        except PerceptionError:
            super().destroy_node()  # or Kilted's shutdown would destroy a node that was never whole
            raise
        self._tf = Transforms(self)
        self._outputs = {camera: create_publishers(self, camera) for camera in self._rig.cameras}
        self._model: LoadedModel | None = None
        self._files: dict[str, CameraFiles] = {}
        self._workers: list[Worker] = []
        self._shared_inputs: list[MatchingSubscription] = []
        self.add_on_set_parameters_callback(self._on_parameters)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._match_timer = self.create_timer(MATCH_PERIOD_S, self._match, clock=steady)
        self._refuse_invalid_transitions()
        for camera in dict.fromkeys(["", *self._rig.cameras]):
            name = f"~/{rig.topic_of(camera, 'reset_calibration')}"
            self.create_service(Trigger, name, partial(self._reset_calibration, camera))
        self._diagnostics = Diagnostics(self, self._rig.cameras)

    @property
    def settings(self) -> Parameters:
        return self._rig.shared

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._enter("loading the model")
        try:
            for camera, parameters in self._rig.cameras.items():
                with _errors_of(camera):
                    self._files[camera] = read_files(self, camera, parameters, self._tf)
            folder = ModelFolder(self.settings.model)
            self._model = LoadedModel(folder, self.settings.backend, len(self._rig.cameras))
        except Exception as error:  # rclpy would swallow it without a word
            self._release(f"cannot configure: {error}")
            self.get_logger().error(f"cannot configure: {error}")
            return TransitionCallbackReturn.FAILURE
        for cause in missing_topics().values():
            self.get_logger().info(cause)
        self._enter("inactive")
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._model is not None  # only a configured node can be activated
        topics = []
        try:
            self._subscribe()
            for health in self._diagnostics.healths:
                with _errors_of(health.camera):
                    topics.append(self._start(health, self._model))
        except PerceptionError as error:
            self._stop(f"cannot activate: {error}")
            self.get_logger().error(f"cannot activate: {error}")
            return TransitionCallbackReturn.FAILURE
        self.get_logger().info(f"ready: serving {', '.join(topics)} on {self._model.runner.name}")
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop("inactive")
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release("unconfigured")
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release("finalized")
        return super().on_shutdown(state)

    def destroy_node(self) -> None:
        self._diagnostics.close()
        self._release("finalized")
        super().destroy_node()

    def _enter(self, state: str) -> None:
        for health in self._diagnostics.healths:
            health.enter(state, self._model)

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
            asks_tf = any(one.asks_tf for one in changed.cameras.values())
            if self._model and asks_tf and not self._tf.listen():
                raise PerceptionError(NO_TF)
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._rig = changed
        for worker in self._workers:
            worker.parameters = changed.cameras[worker.health.camera]
        return SetParametersResult(successful=True)

    def _reset_calibration(self, only: str, _: Any, response: Any) -> Any:
        """Forgets the self-calibration of one camera, or else of all, and deletes its file."""
        for worker in self._workers:
            if only in ("", worker.health.camera):
                worker.forget_calibration()
        failures = []
        for camera, parameters in self._rig.cameras.items():
            try:
                if only in ("", camera) and parameters.calibration_path:
                    delete_saved(parameters.calibration_path)
            except (PerceptionError, OSError) as error:
                failures.append(f"the file is kept: {error}")
        response.success = not failures
        response.message = "; ".join(failures) or "the self-calibration is forgotten"
        self.get_logger().info(response.message)
        return response

    def _subscribe(self) -> None:
        """Subscribes to what all cameras share, before them, so that it is filed first."""
        inputs = self._shared_inputs
        lidar, odometry = map(self.resolve_topic_name, ("lidar", "odometry"))
        inputs.append(MatchingSubscription(self, [PointCloud2], lidar, self._on_scan))
        inputs.append(MatchingSubscription(self, SPEED_KINDS, odometry, self._on_speed))

    def _start(self, health: Health, model: LoadedModel) -> str:
        """Begins to serve one camera, and returns its image topic."""
        parameters = self._rig.cameras[health.camera]
        files = self._files[health.camera]
        saved = read_saved(parameters.calibration_path) if parameters.calibration_path else None
        stream = CameraStream(model, parameters, files.bonnet, saved)
        inputs = CameraInputs(self, parameters, files.info, self._tf, health)
        outputs = CameraOutputs(self, parameters, self._outputs[health.camera], self._tf, health)
        self._workers.append(Worker(inputs, stream, outputs, health, parameters))
        if vision:
            inputs.subscribe(vision.Detection2DArray, "detections", outputs.ranger.put_boxes)
        topic = inputs.start()
        health.enter("active", model, topic)
        return topic

    def _stop(self, state: str) -> None:
        while self._shared_inputs:
            self._shared_inputs.pop().close()
        for worker in self._workers:
            worker.stop()
        deadline_s = time.monotonic() + JOIN_S
        while self._workers:
            self._workers.pop().join(deadline_s)
        self._enter(state)

    def _release(self, state: str) -> None:
        self._model = None
        self._stop(state)
        self._tf.close()

    def _match(self) -> None:
        settled = all(worker.health.is_receiving for worker in self._workers)
        period_s = SETTLED_MATCH_PERIOD_S if settled and self._workers else MATCH_PERIOD_S
        self._match_timer.timer_period_ns = round(period_s * NS_PER_S)
        shared = [subscription.match() for subscription in self._shared_inputs]
        for worker in self._workers:
            own = [subscription.match() for subscription in worker.inputs.subscriptions]
            worker.health.note(sum(shared + own, NO_FAULTS))

    def _on_scan(self, message: PointCloud2) -> None:
        self._tf.listen()
        for worker in self._workers:
            worker.outputs.lidar.put(message)

    def _on_speed(self, message: Any) -> None:
        for worker in self._workers:
            worker.inputs.speeds.put(message)
