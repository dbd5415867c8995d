"""What `fit` tells its user: a verdict, held-out scores, and the truth drawn over some frames."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors import safe_open

from uq_perception.core.faults import Fault
from uq_perception.geometry.images import resize_image
from uq_perception.io.sample import Sample
from uq_perception.learning.train.calibration import HeldOut
from uq_perception.learning.train.held_out_scores import Figures, covered, depths_m
from uq_perception.learning.train.licence import as_lines
from uq_perception.model.manifest import Manifest
from uq_perception.tools.evaluate.evidence import Evidence
from uq_perception.tools.evaluate.points import Points, find_standing
from uq_perception.tools.evaluate.report.page import write_page
from uq_perception.tools.evaluate.report.verdict import Verdict, judge
from uq_perception.viz.preview import FAR_M, NEAR_M, coloured

OVERLAY = "overlay.jpg"
FIGURES = "fit.json"
PAGE = "report.html"
CHECK = f"Look at {OVERLAY}: near colours must end where near objects do."
EVALUATE = "Try it on another drive, with uq-perception evaluate and --model."
REMEDIES = (CHECK, "Fit again on ten minutes or more of varied streets, with a LiDAR.", EVALUATE)
ONWARD = (CHECK, EVALUATE, "Copy the folder to the vehicle, and name it as the node's model.")
OVERLAY_WIDTH_PX = 1280
OVERLAY_POINTS = 25_000


def means(frames: Sequence[Figures]) -> Figures:
    return {name: round(float(np.mean([f[name] for f in frames])), 4) for name in frames[0]}


def write_report(
    folder: Path,
    report: dict[str, Any],
    judged: Sequence[tuple[HeldOut, Manifest]],
    caveats: Sequence[str],
    overlay: bytes | None,
) -> None:
    """Adds the verdict to `report`, and writes files that lie outside the model's checksums."""
    evidence = _evidence(judged)
    verdict = judge(evidence, remedies=REMEDIES, onward=ONWARD, doubts=caveats)
    report["verdict"] = asdict(verdict)
    (folder / FIGURES).write_text(json.dumps(report, indent=1))
    if overlay:
        (folder / OVERLAY).write_bytes(overlay)
    shown = {"report": report, "verdict": verdict, "evidence": evidence, "overlay": overlay}
    write_page(folder / PAGE, "fit.html", remarks=_remarks(report), **shown)


def _evidence(judged: Sequence[tuple[HeldOut, Manifest]]) -> Evidence:
    evidence = Evidence()
    for one, manifest in judged:
        view = one.view
        points = None
        with safe_open(view.path, "np") as file:
            rgb = file.get_tensor("image")
            if count := len(one.points.errors):
                positions = (file.get_tensor("points")[:count, :2] + 1) / 2
                depth_m, truth_m = depths_m(one.points)
                inside = covered(one.points, one.shift, manifest.calibration)
                standing = find_standing(positions, truth_m, view.view_rad, view.mount)
                points = Points(positions, depth_m, truth_m, inside, standing)
        faults = [Fault.UNFAMILIAR.label] if one.novelty > manifest.novelty_threshold else []
        evidence.add(f"Frame {view.frame + 1} of those used", rgb, points, faults)
    return evidence


def as_text(report: dict[str, Any]) -> str:
    lines = [Verdict(**report["verdict"]).as_text(), ""]
    lines += [f"{report['frames']} frames, scored a held-out stretch at a time", ""]
    lines.append(f"{'':20}{'before':>8}{'after':>8}")
    for name, after in report["after"].items():
        before = f"{report['before'][name]:.3f}" if name in report["before"] else "-"
        lines.append(f"{name:20}{before:>8}{after:8.3f}")
    return "\n".join([*lines, "", *_remarks(report)])


def _remarks(report: dict[str, Any]) -> list[str]:
    """Returns the notes that the verdict has not given already, and the licences."""
    notes = [note for note in report["notes"] if note not in report["verdict"]["reasons"]]
    return notes + as_lines(report["licences"])


def draw_overlay(sample: Sample) -> np.ndarray:
    """Returns the frame with its truth as dots, red for near and blue for far."""
    assert sample.depth_m is not None
    zoom = OVERLAY_WIDTH_PX / sample.rgb.shape[1]
    size = OVERLAY_WIDTH_PX, max(1, round(zoom * sample.rgb.shape[0]))
    picture = resize_image(sample.rgb, size).copy()
    rows, columns = np.nonzero(sample.depth_m > 0)
    chosen = np.random.default_rng(0).permutation(len(rows))[:OVERLAY_POINTS]
    rows, columns = rows[chosen], columns[chosen]
    nearness = np.log(FAR_M / sample.depth_m[rows, columns]) / np.log(FAR_M / NEAR_M)
    y, x = (((pixels + 0.5) * zoom).astype(int) for pixels in (rows, columns))
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        dots = (y + down).clip(max=size[1] - 1), (x + right).clip(max=size[0] - 1)
        picture[dots] = coloured(nearness, cv2.COLORMAP_TURBO)
    return picture
