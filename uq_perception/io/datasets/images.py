"""Folders of images, and single images."""

import re
from pathlib import Path

from uq_perception.io.image_files import IMAGE_SUFFIXES, read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import Sample


def images_in(folder: Path) -> list[Path]:
    """Lists images in the order that a person would number them: 2 before 10."""
    paths = (path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(24), path.name))


def open_images(name: str, paths: list[Path]) -> Recording:
    return of_items(name, paths, lambda path: Sample(path.stem, read_rgb(path), drive=name))
