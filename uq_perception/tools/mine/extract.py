"""Reads a picked frame again, and makes its files and its pre-labels."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import cv2
import numpy as np

from uq_perception.core.faults import Fault
from uq_perception.core.maps import MAPS
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.images import image_size, resize_image, size_with
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.datasets.index_csv import INTRINSICS
from uq_perception.io.image_files import DEPTH_UNITS_PER_M, encode_rgb
from uq_perception.io.rectified import rectified
from uq_perception.io.sample import Sample
from uq_perception.tools.mine.coco import annotations
from uq_perception.tools.mine.inputs import Input
from uq_perception.tools.mine.measure import estimate
from uq_perception.viz.preview import preview

LABEL_PIXELS = 240_000
PREVIEW_PIXELS = 600_000


class Extract(NamedTuple):
    frame: int
    name: str
    size: tuple[int, int]
    files: dict[str, bytes]  # PNGs, by their column of index.csv
    columns: dict[str, object]  # the others
    annotations: list[dict[str, Any]]
    preview: bytes  # a JPEG
    faults: list[str]


def extract(
    source: Input, camera: str, numbers: Sequence[int], model: LoadedModel
) -> Iterator[Extract]:
    """Yields these frames of one camera, rectified, with whatever truth they came with."""
    for number, sample in source.open(camera).load(sorted(numbers)):
        if not isinstance(sample, Sample):
            raise sample
        result = estimate(model, sample, MAPS, LABEL_PIXELS)
        sample = rectified(sample) if sample.camera else sample
        panel = preview(result.rgb, result.prediction)
        panel = resize_image(panel, size_with(PREVIEW_PIXELS, image_size(panel)))
        yield Extract(
            frame=number,
            name=sample.name,
            size=image_size(sample.rgb),
            files={"image": encode_rgb(sample.rgb, ".png"), **_truth_files(sample)},
            columns=_columns(sample, camera),
            annotations=annotations(result),
            preview=encode_rgb(panel, ".jpg"),
            faults=[name for name in result.prediction.faults if name != Fault.SCALE_UNKNOWN.label],
        )


def _truth_files(sample: Sample) -> dict[str, bytes]:
    maps = {"sky": sample.sky, "anomaly": sample.anomaly, "classes": sample.label_ids}
    if sample.depth_m is not None:
        units = np.round(sample.depth_m * DEPTH_UNITS_PER_M)
        maps["depth"] = np.where(units < 2**16, units, 0).astype(np.uint16)
    return {name: cv2.imencode(".png", v)[1].tobytes() for name, v in maps.items() if v is not None}


def _columns(sample: Sample, topic: str) -> dict[str, object]:
    columns: dict[str, object] = {"drive": sample.drive, "camera": sample.camera_name or topic}
    if sample.camera:
        columns |= {name: getattr(sample.camera, name) for name in INTRINSICS}
        columns |= asdict(mount_of(sample.camera))
    return columns | ({} if sample.depth_m is None else {"truth": sample.truth})
