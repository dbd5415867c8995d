"""Hidden folders for work in progress. What a killed process left is removed by the next."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

PREFIX = ".uq_perception_"
CLAIM = ".in_use"  # locked by its owner. A folder without one is never removed


class Scratch:
    """A new folder in `parent`, removed on leaving a `with`, or once nothing refers to it."""

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(parent)
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        claim, name = tempfile.mkstemp(dir=self.path)
        with suppress(OSError):  # some network file systems have no locks, and are never swept
            fcntl.flock(claim, fcntl.LOCK_EX)
        os.rename(name, self.path / CLAIM)
        self._release = weakref.finalize(self, _release, self.path, claim)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self._release()


def spare(scratch: Path) -> None:
    """Leaves a scratch folder in place for good, whatever happens to its owner."""
    (scratch / CLAIM).unlink(missing_ok=True)


def is_spared(scratch: Path) -> bool:
    return not (scratch / CLAIM).exists()


def _release(scratch: Path, claim: int) -> None:
    spared = is_spared(scratch)
    os.close(claim)
    if spared:
        with suppress(OSError):
            scratch.rmdir()  # if it is empty
    else:
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    for path in parent.glob(f"{PREFIX}*/{CLAIM}"):
        with suppress(OSError), path.open("r+") as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path.parent)
