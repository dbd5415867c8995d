"""/diagnostics: each camera's state, counts and recent faults. Safe to use from any thread."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from uq_perception.core.faults import NO_FAULTS, Fault, Faults, Level
from uq_perception.inference.backends.runner import compiling
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.ros.stop import StopSignal

PERIOD_S = 0.1  # of `~/stop`
REPORT_EVERY = 5  # periods
MEMORY_S = 2.0  # how long a fault is reported after it was last seen
SILENCE_S = 2.0
HANG_S = 2.0


class Health:
    """One camera's entry in /diagnostics. The only camera of a node is named ""."""

    def __init__(self, node: Node, camera: str, publisher: Publisher) -> None:
        self.camera = camera
        self.stop = StopSignal(node, camera)
        self._logger = node.get_logger()
        self._name = f"{node.get_fully_qualified_name()}/{camera}".removesuffix("/")
        self._publisher = publisher
        self._lock = threading.Lock()
        self._counts = Counter(dict.fromkeys(("received", "served", "skipped", "dropped"), 0))
        self._values: dict[str, object] = {}
        self._busy: tuple[int, float] | None = None  # the thread that estimates, and since when
        self.enter("unconfigured", None)

    @property
    def watched(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    @property
    def is_receiving(self) -> bool:
        return self._heard_s > self._entered_s and time.monotonic() - self._heard_s < SILENCE_S

    def enter(self, state: str, model: LoadedModel | None, image_topic: str = "") -> None:
        """Follows the node into a lifecycle state, and forgets the faults of the last."""
        self.stop.forbid()
        with self._lock:
            self._logged: set[Fault] = set()
            self._state = state
            self._model = model
            self._image_topic = image_topic
            self._entered_s = self._heard_s = self._built_s = time.monotonic()
            self._recent: dict[Fault, tuple[float, Faults]] = {}

    def note(self, faults: Faults) -> None:
        """Remembers faults, each kind with all of its causes, and logs those that are new."""
        now_s = time.monotonic()
        with self._lock:
            for kind in dict(faults.found):
                self._recent[kind] = now_s, faults.of(kind)
            self._log_new(faults)

    def count(self, outcome: str, **values: object) -> None:
        """Counts a frame. Any `values` replace those that are reported."""
        with self._lock:
            self._counts[outcome] += 1
            self._values = values or self._values
            if outcome == "received":
                self._heard_s = time.monotonic()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Watches the calling thread for an engine's build, and for a hang."""
        self._busy = threading.get_ident(), time.monotonic()
        try:
            yield
        finally:
            self._busy = None

    def status(self, faults: Faults, values: Mapping[str, object]) -> DiagnosticStatus:
        """Returns a DiagnosticStatus in this camera's name."""
        model = self._model
        return DiagnosticStatus(
            level=bytes([faults.level]),
            name=self._name,
            message=_text(faults) or "ok",
            hardware_id=model.runner.name if model else "none",
            values=[
                KeyValue(key=key, value=str(one).lower() if isinstance(one, bool) else str(one))
                for key, one in values.items()
            ],
        )

    def report(self) -> DiagnosticStatus:
        with self._lock:
            counts = {f"frames_{outcome}": count for outcome, count in self._counts.items()}
            values = {"state": self._state, **counts, **self._values}
            model = self._model
            if self.camera and model and model.scheduler.runs:
                values["mean_batch"] = round(model.scheduler.frames / model.scheduler.runs, 2)
            if model and self._state == "active":
                faults = self._faults(model, time.monotonic())
                self._log_new(faults)
                self._log_ended(faults)
                return self.status(faults, values)
            status = self.status(NO_FAULTS, values)
            status.level = bytes([Level.WARN])
            status.message = f"not active: {self._state}"
            return status

    def _log_new(self, faults: Faults) -> None:
        for kind in dict(faults.found):
            if kind not in self._logged:
                self._logged.add(kind)
                self._logger.warning(f"{self.camera}: {_text(faults.of(kind))}".removeprefix(": "))

    def _log_ended(self, faults: Faults) -> None:
        for kind in self._logged - dict(faults.found).keys():
            self._logged.remove(kind)
            self._logger.info(f"{self.camera}: {kind.label} has ended".removeprefix(": "))

    def _remembered(self, now_s: float) -> Faults:
        recent = (causes for then_s, causes in self._recent.values() if now_s - then_s < MEMORY_S)
        return sum(recent, NO_FAULTS)

    def _faults(self, model: LoadedModel, now_s: float) -> Faults:
        faults = self._remembered(now_s) + Fault.FALLBACK.because(model.runner.fallback)
        silent_s = now_s - self._heard_s
        unheard = faults.of(Fault.INCOMPATIBLE_QOS) + faults.of(Fault.WRONG_TYPE)
        explained = any(cause.split()[0].rstrip(":") == self._image_topic for _, cause in unheard)
        if silent_s > SILENCE_S and not explained:
            faults += Fault.NO_IMAGE.because(f"nothing on {self._image_topic} for {silent_s:.0f} s")
        thread, since_s = self._busy or (None, now_s)
        if engine := compiling.get(thread):
            self._built_s = now_s
            faults += Fault.BUILDING.because(f"{engine}; no frame is served until it is ready")
        # A frame that waits while the model runs for other cameras has not hung.
        elif now_s - max(since_s, self._built_s, model.scheduler.last_run_s) > HANG_S:
            cause = f"inference has not returned for {now_s - since_s:.0f} s"
            faults += Fault.BACKEND_FAILURE.because(cause)
        return faults


class Diagnostics:
    """Publishes /diagnostics and each `~/stop` from a thread, as no timer runs during loading."""

    def __init__(self, node: Node, cameras: Iterable[str]) -> None:
        self._clock = node.get_clock()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.healths = [Health(node, camera, self._publisher) for camera in cameras]
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        for health in self.healths:
            health.stop.forbid()
            health.stop.publish()

    def _run(self) -> None:
        for tick in count(1):
            try:
                for health in self.healths:
                    health.stop.publish()
                if tick % REPORT_EVERY == 0:
                    header = Header(stamp=self._clock.now().to_msg())
                    statuses = [health.report() for health in self.healths]
                    self._publisher.publish(DiagnosticArray(header=header, status=statuses))
            except Exception as error:  # one bad report must not end them all
                for health in self.healths:
                    health.note(Fault.INTERNAL_ERROR.because(repr(error)))
            if self._closing.wait(PERIOD_S - time.monotonic() % PERIOD_S):
                return


def _text(faults: Faults) -> str:
    return "; ".join(f"{label}: {causes}" for label, causes in faults.by_label().items())
