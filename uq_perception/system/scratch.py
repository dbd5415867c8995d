"""Hidden temporary folders for work in progress."""

import shutil
import tempfile
import weakref
from pathlib import Path

PREFIX = ".uq_perception_"


class Scratch:
    """A temporary folder in `parent`, removed on leaving a `with`, or once nothing refers to it."""

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        self.cleanup = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.cleanup()
