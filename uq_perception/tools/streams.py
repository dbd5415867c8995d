"""Runs the frames of a source through the stream of the camera that took each."""

from collections import defaultdict
from collections.abc import Collection

from uq_perception.core.faults import DroppedFrameError
from uq_perception.core.maps import MAPS
from uq_perception.core.view import check_calibration
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.sample import Sample
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.settings import StreamSettings
from uq_perception.pipeline.stream import CameraStream


def servable(sample: Sample) -> Sample:
    """Raises for a frame that a stream would drop, so that its reader can skip it."""
    try:
        if sample.camera:
            check_calibration(sample.frame())
    except DroppedFrameError as error:
        raise DroppedFrameError(error.kind, f"{sample.drive}: {sample.name}: {error}") from None
    return sample


class Streams:
    """Keeps one stream for each camera of each drive."""

    def __init__(self, model: LoadedModel, settings: StreamSettings | None = None) -> None:
        self._streams: dict[tuple[str, str], CameraStream] = defaultdict(
            lambda: CameraStream(model, settings)
        )

    def process(self, sample: Sample, names: Collection[str] = MAPS) -> Result:
        return self._streams[sample.drive, sample.camera_name].process(sample.frame(), names)
