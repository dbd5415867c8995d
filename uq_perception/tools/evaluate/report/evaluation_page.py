"""An evaluation as metrics.json and one self-contained report.html."""

import io
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from uq_perception.system.staging import keep
from uq_perception.tools.evaluate.depth_scores import CONFIDENCES
from uq_perception.tools.evaluate.report.findings import MIN_FRAMES, UNKNOWN
from uq_perception.tools.evaluate.report.page import write_page
from uq_perception.tools.evaluate.report.verdict import Verdict, judge
from uq_perception.tools.evaluate.run import Evaluation
from uq_perception.tools.evaluate.tally import Tally
from uq_perception.uq.metrics import REMOVED

CONVENTION = (
    "AUSE and AURG follow the LDU convention: per frame, 100 steps, divided by the frame's full "
    "error, trapezoids from 0 to 0.99. Depth is scored to 80 m, in the Garg crop on KITTI, with no "
    "median scaling. A spread is the 5th to 95th percentile of a bootstrap over drives."
)
ONWARD = (
    "Put the node on the vehicle, and connect its lidar input so that it keeps checking itself.",
    "Evaluate again by night, in rain, and whenever the camera has been moved.",
)


def write_report(evaluation: Evaluation, folder: Path) -> str:
    """Writes both files, and returns as text the verdicts with which the page opens."""
    tallies = [*evaluation.clean, *evaluation.corrupted]
    verdicts = {tally.name: _verdict(tally) for tally in evaluation.clean}
    for tally in evaluation.corrupted:
        original = tally.name.rpartition(", ")[0]  # the rest names the corruption
        verdicts[tally.name] = _verdict(tally, verdicts[original])
    sets = {t.name: t.summary() | {"verdict": asdict(verdicts[t.name])} for t in tallies}
    shared = {"backend": evaluation.backend, "convention": CONVENTION, "ood": evaluation.ood}
    (folder / "metrics.json").write_text(json.dumps(shared | {"sets": sets}, indent=1))
    keep(folder)

    judged = [tally for tally in evaluation.clean if verdicts[tally.name].answer != UNKNOWN]
    opening = judged or tallies[:1]
    sections = [
        {
            "name": tally.name,
            "verdict": verdicts[tally.name],
            "opens": tally in opening,
            "evidence": tally.evidence,
            "summary": sets[tally.name],
            "plots": _plots(tally) if tally.curves else None,
        }
        for tally in tallies
    ]
    write_page(folder / "report.html", "evaluation.html", sets=sections, **shared)
    return "\n\n".join(f"{tally.name}\n{verdicts[tally.name].as_text()}" for tally in opening)


def _verdict(tally: Tally, original: Verdict | None = None) -> Verdict:
    remedies = {
        "Give the camera's height and pitch, with --camera-height and --camera-pitch or with "
        "--base-frame.": not tally.has_height,
        "Record the vehicle's speed too, from which the node calibrates itself.": (
            not tally.has_speed
        ),
        "Evaluate a few minutes of varied streets.": len(tally.evidence.scales) < MIN_FRAMES,
        "Fit the model to this camera with uq-perception fit, and evaluate that with --model on "
        "another drive.": True,
    }
    steps = [step for step, is_due in remedies.items() if is_due]
    return judge(tally.evidence, remedies=steps, onward=ONWARD, original=original)


def _plots(tally: Tally) -> bytes:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    axes = dict(zip(("rmse", "rel", "reliability"), figure.subplots(1, 3), strict=True))
    for key, curves in sorted(tally.curves.items()):
        measure, _, ranking = key.partition("/")
        if ranking:
            axes[measure].plot(REMOVED, np.mean(curves, axis=0), label=ranking.replace("_", " "))
            axes[measure].set(xlabel="share of pixels removed", ylabel=f"{measure.upper()} left")
            axes[measure].legend()
    axes["reliability"].plot((0, 1), (0, 1), ":", color="grey")
    axes["reliability"].plot(CONFIDENCES, np.mean(tally.curves["reliability"], axis=0), "o-")
    axes["reliability"].set(xlabel="stated confidence", ylabel="share of truth inside the interval")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90)
    return png.getvalue()
