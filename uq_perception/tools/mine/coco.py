"""The model's detections in the picked frames, as COCO pre-labels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from uq_perception.objects.blobs import KNOWN, UNKNOWN
from uq_perception.objects.detection import NAMES, Detection, find_objects
from uq_perception.pipeline.result import Result

MARK = "model-labelled"
CATEGORY_IDS = {kind: number for number, kind in enumerate(NAMES, start=1)}

Json = dict[str, Any]


def annotations(result: Result) -> list[Json]:
    """Returns one for each vehicle, person and unknown object, in the rectified image's pixels."""
    maps = result.maps
    # The class head may take an animal for a vehicle.
    disputed = maps.anomaly & np.isin(maps.classes, KNOWN)
    maps = replace(maps, classes=np.where(disputed, np.uint8(UNKNOWN), maps.classes))
    detections = find_objects(maps, result.depth.error, result.sized, result.camera)
    return [_annotation(one, result) for one in detections]


def _annotation(detection: Detection, result: Result) -> Json:
    size = result.view.size
    edges = np.add(detection.box.resized(result.size, size), 0.5).round().clip(0, size * 2)
    left, top, right, bottom = edges.astype(int).tolist()
    width, height = max(1, right - left), max(1, bottom - top)
    mask = cv2.resize(detection.mask.astype(np.uint8) * 255, (width, height)) // 128
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygons = (np.add(cv2.approxPolyDP(outline, 1.0, True), (left, top)) for outline in outlines)
    return {
        "category_id": CATEGORY_IDS[detection.kind],
        "bbox": [left, top, width, height],
        "segmentation": [points.ravel().tolist() for points in polygons if len(points) >= 3],
        "area": int(mask.sum()),
        "iscrowd": 0,
        "score": round(detection.score, 3),
        "attributes": {"source": MARK},
    }


def document(frames: Iterable[tuple[str, tuple[int, int], list[Json]]]) -> Json:
    """Returns the COCO document, from each image's file name, size and annotations."""
    images: list[Json] = []
    found: list[Json] = []
    for number, (name, (width, height), own) in enumerate(frames, start=1):
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        found += [{"id": len(found) + n, "image_id": number} | one for n, one in enumerate(own, 1)]
    return {
        "info": {"description": f"Pre-labels, {MARK} by uq_perception. Nobody has checked them."},
        "licenses": [],
        "categories": [{"id": n, "name": NAMES[kind]} for kind, n in CATEGORY_IDS.items()],
        "images": images,
        "annotations": found,
    }
