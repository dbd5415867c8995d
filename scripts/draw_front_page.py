"""Draws the README's animation: a drive's outputs once calibrated, with no pixel of its frames.

python scripts/draw_front_page.py DRIVE docs/street.webp
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

import numpy as np
from PIL import Image

from uq_perception.core.maps import MAPS
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import OBJECTS, CameraStream
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import TopDownView
from uq_perception.viz import planner_view, preview, style
from uq_perception.viz.birds_eye import birds_eye
from uq_perception.viz.labels import draw_labels

FRAME_MS = 100
QUALITY = 55  # which keeps the file under 1 MB
MOST_OBJECTS = 3


def results(drive: Path) -> Iterator[Result]:
    stream = CameraStream(LoadedModel(ModelFolder()))
    for sample in open_source(drive, CameraFlags()):
        yield stream.process(replace(sample.frame(), mount=UNKNOWN_MOUNT), (*MAPS, OBJECTS))


def picture(result: Result) -> np.ndarray:
    """Returns depth with its labels over uncertainty and the masks, beside the view from above."""
    maps = result.maps
    size = preview.tile_size(maps.depth, planner_view.PICTURE_WIDTH_PX)
    colours = preview.depth_colours(maps, size)
    labels = [one for one in planner_view.object_labels(result, size) if one.wordings]
    draw_labels(colours, labels[:MOST_OBJECTS])
    depth = preview.depth_tile(colours)
    planner_view.explain_brackets(depth, result)

    half = preview.tile_size(maps.depth, size[0] // 2)
    masks = preview.masks_tile(maps, style.filled(*half, style.OCCUPIED_RGB), class_opacity=1)
    left = np.vstack([depth, np.hstack([preview.uncertainty_tile(maps, half), masks])])
    ground = TopDownView(result, Clouds(result))
    above = birds_eye(result, ground, (planner_view.MAP_WIDTH_PX, len(left) - style.STRIP_PX))
    return np.vstack([np.hstack([left, preview.titled(above, "From above")]), style.legend()])


def write_animation(pictures: Iterable[np.ndarray], path: Path) -> None:
    first, *rest = map(Image.fromarray, pictures)
    first.save(
        path,
        save_all=True,
        append_images=rest,
        duration=FRAME_MS,
        loop=0,
        quality=QUALITY,
        method=6,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("drive", type=Path, help="at 10 Hz, with a speed; its mount is withheld")
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    calibrated = dropwhile(lambda result: not result.calibrated, results(given.drive))
    write_animation(map(picture, calibrated), given.out)
