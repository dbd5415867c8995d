"""A cache of files that are slow to make, and that several processes may want at once."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.system.staging import staged


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "uq_perception")
    return Path(os.environ.get("UQ_CACHE") or default)


def writable(folder: Path) -> Path:
    """Makes a folder of the cache, or says why nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise PerceptionError(
            f"cannot write to the cache {folder}: {error.strerror}; set UQ_CACHE to another folder"
        ) from None
    return folder


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _receipt(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def is_intact(path: Path) -> bool:
    """Whether a file exists, and matches the checksum beside it, if that was kept."""
    if not path.is_file():
        return False
    return not _receipt(path).is_file() or _receipt(path).read_bytes() == sha256(path).encode()


@contextmanager
def with_receipt(path: Path) -> Iterator[Path]:
    """Stages a file as `staged` does, and leaves the checksum that `is_intact` reads."""
    with staged(path) as scratch:
        yield scratch
        _receipt(path).write_text(sha256(scratch))


@contextmanager
def build_lock(path: Path) -> Iterator[None]:
    """Holds an exclusive lock for making `path`. The kernel frees that of a dead process."""
    writable(path.parent)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
