"""A MUAD split: leftImg8bit/, and leftLabel/ and leftDepth/ where they are present."""

import logging
from pathlib import Path

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import camera_from_fov
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.image_files import check_shape, read_map, read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import IGNORE, Sample

RANGE_M = 400
SKY = (10,)
ANOMALIES = (19, 20)  # animals and clutter
VOID = (21, 255)
# The Cityscapes label id of each of MUAD's first 19 classes.
LABEL_IDS = np.full(256, IGNORE, np.uint8)
LABEL_IDS[:19] = 7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33
ASPECT = 2  # its frames are 2048 x 1024, or scaled copies
FOV_DEG = 90.0  # a guess

log = logging.getLogger(__name__)


def open_split(split: Path, flags: CameraFlags) -> Recording:
    split = split.resolve()
    images = sorted((split / "leftImg8bit").glob("[!.]*.png"))
    labels = _paired(split / "leftLabel", "png", images)
    apart = split.with_name(f"{split.name}_depth")  # where the training split's archive unpacks
    depths = _paired(split / "leftDepth", "exr", images) or _paired(apart, "exr", images)
    if not flags.has_intrinsics:
        log.warning("MUAD publishes no intrinsics: taking %g degrees across; see --fov", FOV_DEG)

    def read(image: Path) -> Sample:
        rgb = read_rgb(image)
        height, width = rgb.shape[:2]
        classes = read_map(labels[image], np.uint8, rgb.shape) if labels else None
        return Sample(
            image.stem,
            rgb,
            camera_from_fov(FOV_DEG, width, height) if width == ASPECT * height else None,
            drive=f"muad_{split.name}_{image.stem}",  # its frames are separate scenes
            depth_m=_depth_m(depths[image], rgb.shape) if depths else None,
            truth="rendered",
            sky=_mask(classes, SKY),
            anomaly=_mask(classes, ANOMALIES),
            label_ids=None if classes is None else LABEL_IDS[classes],
        )

    return of_items(split.name, images, read)


def _paired(folder: Path, suffix: str, images: list[Path]) -> dict[Path, Path]:
    """Pairs files with images in sorted order, as the depth files' names are not documented."""
    files = sorted(folder.glob(f"[!.]*.{suffix}"))
    if files and len(files) != len(images):
        raise PerceptionError(f"{folder} has {len(files)} files for {len(images)} images")
    return dict(zip(images, files, strict=False))


def _mask(classes: np.ndarray | None, wanted: tuple[int, ...]) -> np.ndarray | None:
    if classes is None:
        return None
    return np.where(np.isin(classes, VOID), IGNORE, np.isin(classes, wanted)).astype(np.uint8)


def _depth_m(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    import OpenEXR  # current OpenCV wheels are built without it

    try:
        with OpenEXR.File(str(path), header_only=True) as file:
            low, high = file.header()["dataWindow"]
            width, height = (int(side) + 1 for side in np.int64(high) - low)
        check_shape((height, width), shape, path)  # before it is decoded
        with OpenEXR.File(str(path), separate_channels=True) as file:
            channels = file.channels()
            name = next((name for name in "RYZ" if name in channels), next(iter(channels)))
            values = channels[name].pixels.astype(np.float32)
    except (RuntimeError, ValueError) as error:
        raise PerceptionError(f"{path} is not a readable EXR file: {error}") from None
    depth_m = RANGE_M * (1 - values)
    return np.where((depth_m > 0) & (depth_m < RANGE_M), depth_m, np.float32(0))
