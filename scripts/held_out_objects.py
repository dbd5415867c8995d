"""Scores `range_of` on training frames, each through a depth decoder that never saw its drive.

    python scripts/held_out_objects.py OUT DATA...

The default model remembers its training frames too well to set an object's error bar by. So this
writes a copy of it for each fold into OUT, with a decoder trained without that fold.
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

from uq_perception.geometry.camera import mount_of, mounted
from uq_perception.geometry.mount import Mount
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.folds import depth_folds
from uq_perception.learning.train.loop import BATCH
from uq_perception.learning.train.plan import start_run
from uq_perception.learning.train.store import write_model
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.methods.registry import METHODS
from uq_perception.nets.network import load_heads
from uq_perception.system.staging import new_folder
from uq_perception.tools.evaluate.object_scores import object_figures, ranged_objects
from uq_perception.tools.streams import Streams

STEPS, VIEWS = 1200, 2200
KITTI_MOUNT = Mount(1.65, 0)  # for the frames that state none


def main(out: Path, paths: list[Path]) -> None:
    base, rows = ModelFolder(), defaultdict(list)
    sources = [open_source(path, CameraFlags()) for path in paths]
    run, views = start_run(sources, VIEWS // BATCH, seed=0)
    for number, (seen, held_out) in enumerate(depth_folds(views)):
        if not (path := out / f"fold_{number}").exists():
            heads, method = load_heads(base), METHODS[base.manifest.method]
            heads.depth = train_depth(run, f"objects_fold{number}", method, seen, STEPS).cpu()
            with new_folder(path) as folder:
                write_model(folder, heads, base.manifest)
        streams, frames = Streams(LoadedModel(ModelFolder(path))), {view.frame for view in held_out}
        for frame, sample in enumerate(chain(*sources)):
            if frame in frames:
                camera = sample.required_camera
                camera = mounted(camera, mount_of(camera).with_defaults(KITTI_MOUNT))
                result = streams.process(replace(sample, camera=camera))
                found = ranged_objects(result.prediction, result.camera, sample.depth_m)
                rows[sample.camera_name or "KITTI"] += found
    print(json.dumps({name: object_figures(found) for name, found in rows.items()}, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
