"""Folders of images, and single images."""

import re
from itertools import pairwise
from pathlib import Path

from uq_perception.core.frame import NS_PER_S
from uq_perception.io.image_files import IMAGE_SUFFIXES, read_rgb
from uq_perception.io.recording import FRAME_NS, Recording, of_items
from uq_perception.io.sample import Sample


def images_in(folder: Path) -> list[Path]:
    """Lists images in the order that a person would number them: 2 before 10."""
    paths = (path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(24), path.name))


def open_images(name: str, paths: list[Path]) -> Recording:
    """Images that are numbered one after another are a video's frames, and are stamped so."""
    times_ns = range(NS_PER_S, NS_PER_S + len(paths) * FRAME_NS, FRAME_NS)
    stamps_ns = dict(zip(paths, times_ns, strict=True)) if _count_up(paths) else {}

    def read(path: Path) -> Sample:
        return Sample(path.stem, read_rgb(path), drive=name, stamp_ns=stamps_ns.get(path))

    return of_items(name, paths, read)


def _count_up(paths: list[Path]) -> bool:
    parts = [re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem) for path in paths]
    return len(paths) > 1 and all(
        a and b and (a[1], int(a[2]) + 1, a[3]) == (b[1], int(b[2]), b[3])
        for a, b in pairwise(parts)
    )
