"""The small record that is kept of each frame, and the files from which a run resumes."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uq_perception.io.messages.calibration_file import calibration_path
from uq_perception.model.folder import MANIFEST, ModelFolder
from uq_perception.system.file_cache import sha256
from uq_perception.system.staging import staged
from uq_perception.system.text_files import read_text
from uq_perception.tools.mine.inputs import Input
from uq_perception.tools.mine.likeness import LENGTH
from uq_perception.tools.mine.signals import SIGNALS

REVISION = 2  # of the records' meaning. Raise it when a frame would get another record
GOOD, BLINDED, FROZEN, UNREADABLE = range(1, 5)
RECORD = np.dtype(
    [
        ("camera", "<u2"),  # its number among the input's
        ("frame", "<u4"),  # likewise, among the camera's
        ("stamp_ns", "<i8"),
        ("picture", "<u4"),  # a checksum
        ("signals", "<f4", len(SIGNALS)),  # NaN for what cannot be told
        ("likeness", "i1", (2, LENGTH)),
        ("guessed_camera", "?"),
        ("state", "u1"),  # last, so that it is 0 in what a power cut left unwritten
    ]
)


class Ledger:
    """An append-only log of one input's records. A second file marks it as finished.

    Both are named by a hash of all that a record depends on, so that no stale one is ever read.
    """

    def __init__(self, folder: Path, source: Input, model: ModelFolder) -> None:
        made_of = source.path, source.version(), source.flags, source.topics, source.span
        lens = source.flags.info_file and read_text(calibration_path(source.flags.info_file)[0])
        key = repr((REVISION, sha256(model.path / MANIFEST), made_of, lens))
        name = hashlib.sha256(key.encode()).hexdigest()[:24]
        self.source = source
        self._records = folder / f"{name}.records"
        self._end = folder / f"{name}.json"
        self.cameras: list[str] = json.loads(self._end.read_text()) if self.finished else []

    @property
    def finished(self) -> bool:
        return self._end.is_file()

    @property
    def count(self) -> int:
        return self._records.stat().st_size // RECORD.itemsize if self._records.exists() else 0

    def adopt(self, folder: Path) -> None:
        """Takes over the work of an earlier run, if that finished this input."""
        if not self.finished and (end := folder / self._end.name).is_file():
            shutil.copyfile(folder / self._records.name, self._records)
            self.cameras = json.loads(end.read_text())
            self.finish()

    def append(self, record: np.ndarray) -> None:
        with self._records.open("ab") as file:
            if torn := file.tell() % RECORD.itemsize:
                file.truncate(file.tell() - torn)
            file.write(record.tobytes())

    def finish(self) -> None:
        with self._records.open("ab") as file:
            os.fsync(file.fileno())
        with staged(self._end) as path:
            path.write_text(json.dumps(self.cameras))

    def read(self) -> np.ndarray:
        """Returns each frame's record once, by camera and in the order of recording."""
        if not self.count:
            return np.zeros(0, RECORD)
        records = np.memmap(self._records, RECORD, "r", shape=self.count)
        whole = np.flatnonzero(records["state"])
        keys = records["camera"][whole].astype(np.int64) << 32 | records["frame"][whole]
        return np.asarray(records[whole[np.unique(keys, return_index=True)[1]]])


def read_all(ledgers: Sequence[Ledger]) -> tuple[np.ndarray, np.ndarray]:
    """Returns all their records, and the number of the ledger that each is from."""
    records = np.zeros(sum(one.count for one in ledgers), RECORD)  # joining would take twice this
    inputs = np.zeros(len(records), int)
    end = 0
    for number, part in enumerate(map(Ledger.read, ledgers)):
        records[end : end + len(part)] = part
        inputs[end : end + len(part)] = number
        end += len(part)
    return records[:end], inputs[:end]
