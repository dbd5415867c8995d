"""Saves a self-calibration now and then, without making a frame wait for the disk."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uq_perception.calibration.saved import SavedCalibration, write_saved

PERIOD_S = 30.0


class CalibrationWriter:
    """`complain` is told, from another thread, why a write failed."""

    def __init__(self, path: Path, complain: Callable[[str], None]) -> None:
        self._path = path
        self._complain = complain
        self._thread = ThreadPoolExecutor(1, "uq_perception writer")
        self._unsaved: SavedCalibration | None = None
        self._saved_s = -math.inf

    def offer(self, calibration: SavedCalibration) -> None:
        self._unsaved = calibration
        if time.monotonic() - self._saved_s > PERIOD_S:
            self._save()

    def close(self) -> None:
        """Saves the last offer, and waits for that."""
        self._save()
        self._thread.shutdown()

    def _save(self) -> None:
        if self._unsaved:
            self._thread.submit(self._write, self._unsaved)
        self._unsaved = None
        self._saved_s = time.monotonic()

    def _write(self, calibration: SavedCalibration) -> None:
        try:
            write_saved(calibration, self._path)
        except OSError as error:
            self._complain(f"cannot write {self._path}: {error.strerror}")
