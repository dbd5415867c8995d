"""Turns frames into records. No frame's record depends on where its drive was split."""

import logging
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from uq_perception.geometry.images import image_size, size_with
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.recording import MAX_WARNINGS, Recording, Span
from uq_perception.io.rectified import rectified
from uq_perception.io.sample import Sample
from uq_perception.model.graph import FEATURES
from uq_perception.pipeline.checks.picture import check_picture
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import CameraStream
from uq_perception.system.read_ahead import read_ahead
from uq_perception.tools.mine import signals
from uq_perception.tools.mine.likeness import describe
from uq_perception.tools.mine.records import BLINDED, GOOD, RECORD, UNREADABLE

MAP_PIXELS = 32_000  # about those of the network's own maps
GUESSED_FOV_DEG = 70.0
MOTION_EVERY_S = 0.5

log = logging.getLogger(__name__)


def estimate(model: LoadedModel, sample: Sample, names: Collection[str], pixels: int) -> Result:
    """Runs one frame with no memory of others, and gives maps of about this many pixels."""
    if sample.camera is None:
        sample = CameraFlags(fov_deg=GUESSED_FOV_DEG).applied(sample)
    frame = replace(sample.frame(), stamp_ns=None, speed_m_s=None)
    return CameraStream(model).process(frame, names, size_with(pixels, image_size(sample.rgb)))


def measure(
    recording: Recording, camera: int, numbers: Sequence[int], model: LoadedModel
) -> Iterator[np.ndarray]:
    """Yields a record for each of these ascending frames."""
    timed = Span(every_s=MOTION_EVERY_S).numbers(recording.times_ns[recording.numbers])
    tracked = {*numbers} & {*recording.numbers[timed].tolist()} - {0}
    wanted = set(numbers)
    last: dict[int, Sample] = {}  # the frame that was read before this one, by its number
    errors = 0
    for number, found in read_ahead(recording.load(sorted(wanted | {n - 1 for n in tracked}))):
        if number in wanted:
            wanted.remove(number)
            record = _blank(recording, camera, number)
            if isinstance(found, Sample):
                _fill(record, found, last.get(number - 1) if number in tracked else None, model)
            elif (errors := errors + 1) <= MAX_WARNINGS:
                log.warning("skipping a frame: %s", found)
            yield record
        last = {number: found} if isinstance(found, Sample) else {}
    yield from (_blank(recording, camera, number) for number in sorted(wanted))


def _blank(recording: Recording, camera: int, number: int) -> np.ndarray:
    record = np.zeros((), RECORD)
    record["camera"] = camera
    record["frame"] = number
    record["stamp_ns"] = recording.times_ns[number]
    record["signals"] = np.nan
    record["state"] = UNREADABLE
    return record


def _fill(record: np.ndarray, sample: Sample, before: Sample | None, model: LoadedModel) -> None:
    if sample.stamp_ns is not None:
        record["stamp_ns"] = sample.stamp_ns
    record["picture"] = zlib.crc32(np.ascontiguousarray(sample.rgb).data)
    record["guessed_camera"] = sample.camera is None
    if check_picture(sample.rgb, (sample.camera and sample.camera.roll_deg) or 0, None)[0]:
        record["state"] = BLINDED
        return
    names = (*signals.NEEDS, FEATURES) if model.manifest.has_features else signals.NEEDS
    result = estimate(model, sample, names, MAP_PIXELS)
    road = signals.on_the_road(result)
    found = signals.of_the_picture(result, road)
    has_truth = sample.camera and (sample.scan or sample.depth_m is not None)
    if has_truth and (truth_m := rectified(sample).depth_m) is not None:
        found["lidar"] = signals.against_truth(result.maps.depth, truth_m)
    if before and before.camera and sample.camera:
        found["motion"] = signals.against_motion(before, sample, result)
    record["signals"] = [found.get(name, np.nan) for name in signals.SIGNALS]
    record["likeness"] = describe(result, road)
    record["state"] = GOOD
