"""Saves a self-calibration now and then, without making a frame wait for the disk."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uq_perception.calibration.saved import SavedCalibration, write_saved

PERIOD_S = 30.0


class CalibrationWriter:
    """Writes to `path`, if any. `complain` is told, from another thread, why that failed."""

    def __init__(self, path: Path | None, complain: Callable[[str], None]) -> None:
        self._path = path
        self._complain = complain
        self._thread = ThreadPoolExecutor(1, "uq_perception writer")
        self._lock = threading.Lock()
        self._unsaved: SavedCalibration | None = None
        self._saved_s = -math.inf
        self.epoch = 0
        """How often the calibration has been forgotten."""

    def offer(self, calibration: SavedCalibration, epoch: int = 0) -> None:
        """Takes a calibration, unless it was measured before the last `forget`."""
        with self._lock:
            if epoch == self.epoch:
                self._unsaved = calibration
                if time.monotonic() - self._saved_s > PERIOD_S:
                    self._save()

    def forget(self) -> None:
        """Drops every offer so far, and waits for a write that is under way."""
        with self._lock:
            self.epoch += 1
            self._unsaved = None
            self._saved_s = -math.inf
        self._thread.submit(lambda: None).result()

    def close(self) -> None:
        """Saves the last offer, and waits for that."""
        with self._lock:
            self._save()
            self.epoch += 1
        self._thread.shutdown()

    def _save(self) -> None:
        if self._unsaved and self._path:
            self._thread.submit(self._write, self._unsaved, self._path)
        self._unsaved = None
        self._saved_s = time.monotonic()

    def _write(self, calibration: SavedCalibration, path: Path) -> None:
        try:
            write_saved(calibration, path)
        except Exception as error:  # which the executor would keep to itself
            self._complain(f"cannot write {path}: {getattr(error, 'strerror', None) or error}")
