"""Atomic writes: an output appears whole or not at all, and finished work outlives a failure."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.system.scratch import PREFIX, Scratch

UNFINISHED = ".unfinished"  # lies beside a `new_folder` until `keep`
# Whoever finds one of these takes the folder to be complete, so they arrive last.
INDEXES = ("metadata.yaml", "manifest.json", "frames.json", "frames.csv")
IGNORED = (PREFIX, "lost+found")  # our scratch, and what every new ext4 volume holds

log = logging.getLogger(__name__)


def require_unused(path: Path) -> None:
    """Refuses a path that is anything but new, or an empty folder."""
    is_empty = path.is_dir() and all(entry.name.startswith(IGNORED) for entry in path.iterdir())
    if path.exists() and not is_empty:
        raise PerceptionError(f"{path} already exists; choose another --out or remove it")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a path of the same name to write a file at, which replaces `path` on success."""
    path = path.resolve()
    with Scratch(path.parent) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives an empty folder that becomes `path` on success. See also `keep`."""
    require_unused(path)
    path = path.resolve()
    # An existing folder may be a mount point, which cannot be replaced or renamed into.
    scratch = Scratch(path if path.is_dir() else path.parent)
    with scratch as parent:
        (parent / UNFINISHED).touch()
        folder = parent / "out"
        folder.mkdir()
        try:
            yield folder
            keep(folder)
            _move(folder, path)
        except BaseException as error:
            if (parent / UNFINISHED).exists():
                raise
            scratch.cleanup.detach()
            if isinstance(error, Exception):
                raise PerceptionError(f"{error}; the finished work is kept in {folder}") from error
            log.warning("the finished work is kept in %s", folder)
            raise


def keep(folder: Path) -> None:
    """Marks the costly part of a `new_folder` as done, so that no later failure deletes it."""
    folder.with_name(UNFINISHED).unlink(missing_ok=True)


def _move(folder: Path, path: Path) -> None:
    require_unused(path)
    if not path.exists():
        folder.rename(path)
        return
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name in INDEXES):
        entry.rename(path / entry.name)
