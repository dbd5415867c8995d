"""Runs the frames of a source through the stream of the camera that took each."""

from collections import defaultdict
from collections.abc import Collection

from uq_perception.data.sample import Sample
from uq_perception.errors import PerceptionError
from uq_perception.inference.model import Model
from uq_perception.perception.prediction import MAPS
from uq_perception.perception.result import Result
from uq_perception.perception.stream import CameraStream
from uq_perception.perception.trust import DroppedFrameError


class Streams:
    """Keeps one stream for each camera of each drive."""

    def __init__(self, model: Model) -> None:
        self._streams: dict[tuple[str, str], CameraStream] = defaultdict(
            lambda: CameraStream(model)
        )

    def process(self, sample: Sample, names: Collection[str] = MAPS) -> Result:
        try:
            return self._streams[sample.drive, sample.camera_name].process(sample.frame(), names)
        except DroppedFrameError as error:
            raise PerceptionError(f"{sample.name}: {error}") from None
