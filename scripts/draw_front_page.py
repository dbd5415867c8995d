"""Draws the README's picture: the outputs for one frame of a drive, with no pixel of the frame.

python scripts/draw_front_page.py DRIVE docs/street.jpg --frame 30
"""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from uq_perception.core.maps import MAPS
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.image_files import encode_rgb
from uq_perception.io.sources import open_source
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import OBJECTS, CameraStream
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import TopDownView
from uq_perception.viz.planner_view import planner_view
from uq_perception.viz.preview import FAR_M, NEAR_M, SKY_RGB, coloured, preview


def picture(result: Result) -> np.ndarray:
    depth_m = result.prediction.depth
    nearness = 1 - np.log(depth_m / NEAR_M) / np.log(FAR_M / NEAR_M)
    depth = coloured(nearness, cv2.COLORMAP_TURBO)
    depth[result.prediction.sky] = SKY_RGB
    on_depth = replace(result, view=replace(result.view, rgb=depth))
    rows = np.split(preview(np.full_like(depth, 110), result.prediction), 3)
    classes, uncertainty = (np.split(row, 2, axis=1)[1] for row in rows[:2])
    above = planner_view(on_depth, TopDownView(result, Clouds(result)))
    return np.vstack([above, np.hstack([uncertainty, classes])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("drive", type=Path, help="with a speed; its mount is withheld")
    parser.add_argument("out", type=Path)
    parser.add_argument("--frame", type=int, default=30)
    given = parser.parse_args()
    stream = CameraStream(LoadedModel(ModelFolder()))
    for sample in islice(open_source(given.drive, CameraFlags()), given.frame + 1):
        result = stream.process(replace(sample.frame(), mount=UNKNOWN_MOUNT), (*MAPS, OBJECTS))
    given.out.write_bytes(encode_rgb(picture(result), given.out.suffix))
