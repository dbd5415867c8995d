"""Outputs appear whole or not at all, never replace earlier work, and outlive a late failure."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.system.scratch import PREFIX, Scratch, is_spared, spare

FULL_BYTES = 2**20
# Whoever finds one of these takes the folder to be complete, so they arrive last.
INDEXES = ("metadata.yaml", "manifest.json", "frames.json", "frames.csv")


def contents(folder: Path) -> list[Path]:
    """Lists a folder, without our scratch and what every new ext4 volume holds."""
    return [p for p in folder.iterdir() if not p.name.startswith((PREFIX, "lost+found"))]


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or contents(path)):
        raise PerceptionError(f"{path} already exists; choose another --out or remove it")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a path of the same name to write a file at, which replaces `path` on success."""
    path = path.resolve()
    with Scratch(path.parent) as scratch, _naming_a_full_disk(path, scratch):
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives an empty folder that becomes `path` on success. See also `keep`."""
    require_unused(path)
    path = path.resolve()
    # An existing folder may be a mount point, which cannot be replaced or renamed into.
    with Scratch(path if path.is_dir() else path.parent) as scratch:
        folder = scratch / "out"
        folder.mkdir()
        try:
            with _naming_a_full_disk(path, scratch):
                yield folder
            keep(folder)
            _move(folder, path)
        except Exception as error:
            if not is_spared(scratch):
                raise
            raise PerceptionError(f"{error}; the finished work is kept in {folder}") from error


def keep(folder: Path) -> None:
    """Says that the costly part of a `new_folder` is done, so that no later failure deletes it."""
    spare(folder.parent)


def _move(folder: Path, path: Path) -> None:
    require_unused(path)
    if not path.exists():
        folder.rename(path)
        return
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name in INDEXES):
        entry.rename(path / entry.name)
    folder.rmdir()


@contextmanager
def _naming_a_full_disk(path: Path, scratch: Path) -> Iterator[None]:
    """Each library that writes has an exception of its own for that, and few name the file."""
    try:
        yield
    except Exception as error:
        no_space = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if no_space or shutil.disk_usage(scratch).free < FULL_BYTES:
            raise PerceptionError(f"cannot write {path}: the disk is full") from error
        raise
