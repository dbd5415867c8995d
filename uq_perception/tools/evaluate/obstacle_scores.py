"""Counts labelled obstacles one by one, since a few large ones carry any figure by the pixel."""

from typing import Any

import cv2
import numpy as np

MIN_PIXELS = 100
SMALL_PIXELS = 1500
FOUND_SHARE = 0.25  # of an obstacle's pixels


class ObstacleTally:
    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._false: list[int] = []  # in each frame

    def add(self, frame: str, mask: np.ndarray, labels: np.ndarray) -> None:
        """Takes a bool H x W anomaly mask, and labels of 0, 1 or IGNORE."""
        count, parts, boxes, _ = cv2.connectedComponentsWithStats((labels == 1).view(np.uint8))
        flagged = np.bincount(parts[mask], minlength=count)
        for number, (left, top, width, height, pixels) in enumerate(boxes.tolist()):
            if number and pixels >= MIN_PIXELS:
                share = float(flagged[number] / pixels)
                box = [left, top, left + width - 1, top + height - 1]
                row = {"frame": frame, "box": box, "pixels": pixels, "share_in_mask": share}
                self.rows.append(row | {"found": share >= FOUND_SHARE})

        count, patches = cv2.connectedComponents(mask.astype(np.uint8))
        normal, true = (np.bincount(patches[labels == one], minlength=count)[1:] for one in (0, 1))
        self._false.append(int(np.count_nonzero((normal >= MIN_PIXELS) & (true == 0))))

    def figures(self) -> dict[str, float]:
        if not self._false:
            return {}
        figures = {"obstacles": len(self.rows), "false_obstacles": float(np.mean(self._false))}
        small = [row for row in self.rows if row["pixels"] < SMALL_PIXELS]
        for name, rows in (("obstacles_found", self.rows), ("small_obstacles_found", small)):
            if rows:
                figures[name] = float(np.mean([row["found"] for row in rows]))
        return figures
