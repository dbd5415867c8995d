"""Outputs appear whole or not at all, and never replace earlier work."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uq_perception.errors import PerceptionError


def require_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise PerceptionError(f"{path} already exists; choose another --out or remove it")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a path of the same name to write at, which is moved to `path` on success."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives an empty folder that becomes `path` on success."""
    require_unused(path)
    with staged(path) as folder:
        folder.mkdir()
        yield folder
