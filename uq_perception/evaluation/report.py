"""An evaluation as metrics.json and one self-contained report.html."""

import base64
import io
import json
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uq_perception.evaluation.depth_scores import CONFIDENCES
from uq_perception.evaluation.run import Evaluation
from uq_perception.evaluation.tally import Tally
from uq_perception.system.staging import keep
from uq_perception.uq.metrics import REMOVED

CONVENTION = (
    "AUSE and AURG follow the LDU convention: per frame, 100 steps, divided by the frame's full "
    "error, trapezoids from 0 to 0.99. Depth is scored to 80 m, in the Garg crop on KITTI, with no "
    "median scaling. A spread is the 5th to 95th percentile of a bootstrap over drives."
)
RANKINGS = {
    "": "ours",
    "_by_depth": "by depth",
    "_by_row": "by image row",
    "_by_flip": "flip disagreement",
}
RANKED = ("ause_rmse", "aurg_rmse", "ause_rel", "aurg_rel", "error_auroc")
HEADLINE = (
    "d1",
    "abs_rel",
    "ause_rel",
    "coverage90",
    "mean_relative_width90",
    "object_median_error",
    "object_coverage90",
    "sky_iou",
    "class_mean_iou",
    "anomaly_ap",
    "unfamiliar",
    "trusted",
)
STYLE = (
    "body{font:15px sans-serif;max-width:1100px;margin:2em auto;padding:0 1em}img{max-width:100%}"
    "table{border-collapse:collapse;margin:1em 0}"
    "td,th{border:1px solid #ccc;padding:3px 9px;text-align:left}"
)


def write_report(evaluation: Evaluation, folder: Path) -> None:
    sets = {tally.name: tally.summary() for tally in evaluation.tallies}
    result = {
        "backend": evaluation.backend,
        "convention": CONVENTION,
        "sets": sets,
        "ood": evaluation.ood,
    }
    (folder / "metrics.json").write_text(json.dumps(result, indent=1))
    keep(folder)

    overview = [
        [name, s["frames"], *(_cell(s, key) for key in HEADLINE)] for name, s in sets.items()
    ]
    parts = [
        f"<!doctype html><meta charset=utf-8><title>uq_perception</title><style>{STYLE}</style>",
        "<h1>uq_perception evaluation</h1>",
        f"<p>Backend: {evaluation.backend}. {escape(CONVENTION)}</p>",
        _table(["set", "frames", *HEADLINE], overview),
    ]
    for title, figures in evaluation.ood.items():
        cells = [f"{value:.3f}" for value in figures.values()]
        parts += [f"<h2>Out of distribution: {escape(title)}</h2>", _table(list(figures), [cells])]
    for tally in evaluation.tallies:
        parts += _section(tally, sets[tally.name])
    (folder / "report.html").write_text("\n".join(parts), encoding="utf-8", errors="replace")


def _cell(summary: dict[str, Any], key: str) -> str:
    if key not in summary["metrics"]:
        return ""
    spread = (
        " ({:.3f} to {:.3f})".format(*summary["spread"][key]) if key in summary["spread"] else ""
    )
    return f"{summary['metrics'][key]:.3f}{spread}"


def _table(header: list[str], rows: list[list[Any]]) -> str:
    lines = ["".join(f"<th>{escape(title)}</th>" for title in header)]
    lines += ["".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _image(data: bytes, kind: str, description: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'


def _section(tally: Tally, summary: dict[str, Any]) -> list[str]:
    parts = [f"<h2>{escape(tally.name)}</h2>"]
    if tally.curves:
        ranked = [
            [label, *(_cell(summary, k + end) for k in RANKED)] for end, label in RANKINGS.items()
        ]
        parts.append(_table(["ranking", *RANKED], [row for row in ranked if any(row[1:])]))
        parts.append(_image(_plots(tally), "png", "sparsification curves and reliability diagram"))
    rest = [[key, _cell(summary, key)] for key in summary["metrics"] if not key.startswith(RANKED)]
    parts.append(
        f"<details><summary>Every figure</summary>{_table(['metric', 'value'], rest)}</details>"
    )
    for abs_rel, name, jpeg in tally.worst:
        parts += [
            f"<h3>Among the worst: {escape(name)}, AbsRel {abs_rel:.3f}</h3>",
            _image(jpeg, "jpeg", name),
        ]
    return parts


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
