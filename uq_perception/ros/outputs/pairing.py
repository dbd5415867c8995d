"""Pairs the messages of another sensor or node with the served frames that are nearest in time."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.maps import Maps, each, thinned, thinning_step
from uq_perception.geometry.camera import Camera, Size
from uq_perception.geometry.projection import MAX_SKEW_S
from uq_perception.geometry.rectify import Lens
from uq_perception.io.messages.header import stamp_ns
from uq_perception.objects.sized import SizedObjects
from uq_perception.pipeline.result import Result

KEPT_FRAMES = 10
KEPT_PIXELS = 150_000


class ServedFrame(NamedTuple):
    """The part of a `Result` that is kept for messages that come after it."""

    header: Any
    maps: Maps  # thinned by `step`
    step: int
    camera: Camera  # of the maps before that, whose size was `size`
    size: Size
    lens: Lens
    input_size: Size
    error: ErrorBudget
    sized: SizedObjects | None
    trusted: bool
    confidence: float
    sigmas: tuple[float, float]


class Pairing:
    """Recent frames with the maps `needs`, and the messages that wait for a frame."""

    def __init__(self, needs: Collection[str], max_waiting: int) -> None:
        self.waiting: deque[Any] = deque(maxlen=max_waiting)  # any thread may append
        self._needs = needs
        self._frames: deque[ServedFrame] = deque(maxlen=KEPT_FRAMES)

    def keep(self, header: Any, result: Result) -> None:
        """Keeps a frame, unless it was estimated before its maps were needed."""
        maps = {name: getattr(result.maps, name) for name in self._needs}
        if any(values is None for values in maps.values()):
            return
        step = thinning_step(result.size, KEPT_PIXELS)
        frame = ServedFrame(
            header=header,
            maps=each(thinned(Maps(**maps), step), np.copy),
            step=step,
            camera=result.camera,
            size=result.size,
            lens=result.view.lens,
            input_size=result.view.size,
            error=result.depth.error,
            sized=result.sized,
            trusted=result.trusted,
            confidence=result.settings.confidence,
            sigmas=result.sigmas,
        )
        if self._frames and stamp_ns(frame) < stamp_ns(self._frames[-1]):  # a bag has looped
            self._frames.clear()
        self._frames.append(frame)

    def pairs(self) -> Iterator[tuple[Any, ServedFrame]]:
        """Takes each message whose frame is known by now. One that has none is discarded."""
        for _ in range(len(self.waiting) if self._frames else 0):
            message = self.waiting.popleft()
            if stamp_ns(message) > stamp_ns(self._frames[-1]):  # a nearer frame may yet come
                self.waiting.append(message)
                continue
            by_skew = {abs(stamp_ns(frame) - stamp_ns(message)): frame for frame in self._frames}
            if min(by_skew) / NS_PER_S <= MAX_SKEW_S:
                yield message, by_skew[min(by_skew)]
