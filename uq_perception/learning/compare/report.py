"""A comparison as comparison.json, one table in comparison.md, and comparison.png."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uq_perception.learning.compare.cached_frames import CLEAN, SEVERITIES, VALIDATION, at_severity
from uq_perception.nets.methods.registry import DEFAULT
from uq_perception.uq.metrics import bootstrap_spread

WORST = at_severity(SEVERITIES[-1])
LEGEND = (
    "Vehicles weigh alike, and ± is half the span from the 5th to the 95th percentile of a "
    "bootstrap over them, or over drives where there is one vehicle. Val. is the validation "
    "drives, which also calibrate the intervals. S5 is the worst corruption severity. An AUROC is "
    "by the error bar, then by the epistemic score where there is one."
)
LABELS = ("drive", "vehicle")
PLOTTED = {"d1": "d1", "ause_rmse": "AUSE-RMSE", "ause_rel": "AUSE-REL", "coverage90": "coverage"}
COLOURS = ("black", "gold", "darkorange", "firebrick")  # of clean frames, then of each severity

Frames = list[dict[str, Any]]


def _mean(values: np.ndarray, frames: Frames) -> dict[str, Any]:
    """Averages one value a frame over vehicles, or over frames if there is only one vehicle."""
    drives, vehicles = (np.array([frame[label] for frame in frames]) for label in LABELS)
    names = np.unique(vehicles)
    if len(names) == 1:
        return {"mean": float(values.mean()), "spread": bootstrap_spread(values, drives)}
    means = np.array([values[vehicles == name].mean() for name in names])
    return {
        "mean": float(means.mean()),
        "spread": bootstrap_spread(means, names),
        "by_vehicle": dict(zip(names.tolist(), means.tolist(), strict=True)),
    }


def _summary(frames: Frames, default: Frames | None) -> dict[str, Any]:
    """Gives each figure's mean and spread, and those of its gap to the default method."""
    summary: dict[str, Any] = {"frames": len(frames)}
    summary |= {f"{label}s": len({frame[label] for frame in frames}) for label in LABELS}
    for key in (key for key in frames[0] if key not in LABELS):
        values = np.array([frame[key] for frame in frames])
        summary[key] = _mean(values, frames)
        if default and key in default[0]:
            gap = _mean(values - [frame[key] for frame in default], frames)
            summary[key] |= {"gap": gap["mean"], "gap_spread": gap["spread"]}
    return summary


def summarise(comparison: dict[str, Any]) -> dict[str, Any]:
    default = comparison["methods"].get(DEFAULT, {}).get("frames", {})
    methods = {
        name: {
            group: _summary(frames, default.get(group)) for group, frames in found["frames"].items()
        }
        | {key: value for key, value in found.items() if key != "frames"}
        for name, found in comparison["methods"].items()
    }
    return comparison | {"methods": methods}


def _row(name: str, method: dict[str, Any]) -> dict[str, str]:
    main = CLEAN if CLEAN in method else VALIDATION

    def cell(key: str, group: str = main, *, spread: bool = False) -> str:
        if key not in method.get(group, {}):
            return ""
        figure = method[group][key]
        half = f" ±{np.ptp(figure['spread']) / 2:.3f}" if spread and figure["spread"] else ""
        return f"{figure['mean']:.3f}{half}"

    def auroc(group: str) -> str:
        keys = (f"{group}_by_{score}" for score in ("error_bar", "epistemic"))
        return ", ".join(f"{method['auroc'][key]:.2f}" for key in keys if key in method["auroc"])

    coverages = method[main]["coverage90"].get("by_vehicle", {}).values()
    return {
        "Method": f"`{name}`",
        "d1": cell("d1", spread=True),
        "AbsRel": cell("abs_rel"),
        "AUSE-RMSE": cell("ause_rmse", spread=True),
        "AUSE-REL": cell("ause_rel", spread=True),
        "AURG-RMSE": cell("aurg_rmse"),
        "AURG-REL": cell("aurg_rel"),
        "Coverage": cell("coverage90", spread=True),
        "Worst vehicle's coverage": f"{min(coverages):.3f}" if coverages else "",
        "Width": cell("relative_width90"),
        "Val. AUSE-REL": cell("ause_rel", VALIDATION),
        "S5 AUSE-REL": cell("ause_rel", WORST),
        "S5 coverage": cell("coverage90", WORST),
        "Unlabelled AUROC": auroc("unlabelled"),
        "Sky AUROC": auroc("sky"),
        "M parameters": f"{method['parameters'] / 1e6:.2f}",
        "ms": f"{method['latency_ms']:.0f}",
    }


def table(summary: dict[str, Any]) -> str:
    rows = [_row(name, method) for name, method in summary["methods"].items()]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [titles, ["---"] * len(titles), *([row[title] for title in titles] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + f"\n\n{LEGEND}\n"


def _plot(methods: dict[str, Any], path: Path) -> None:
    """Plots a line for each method: its clean figure and spread, then each severity's."""
    figure = Figure(figsize=(13, 1.8 + 0.24 * len(methods)), layout="constrained")
    first = next(iter(methods.values()))
    rows = np.arange(len(methods))
    groups = [CLEAN, *map(at_severity, SEVERITIES)] if CLEAN in first else [VALIDATION]
    panels = figure.subplots(1, len(PLOTTED), sharey=True)
    for axes, (key, title) in zip(panels, PLOTTED.items(), strict=True):
        for group, colour in zip(groups, COLOURS, strict=False):
            found = [method[group][key] for method in methods.values()]
            axes.plot([f["mean"] for f in found], rows, "o", color=colour, ms=4, label=group)
            if group == groups[0] and found[0]["spread"]:
                axes.hlines(rows, *np.transpose([f["spread"] for f in found]), color=colour, lw=1)
        axes.set(title=title, yticks=rows, yticklabels=list(methods), ylim=(len(methods), -1))
        axes.grid(alpha=0.3)
    panels[-1].axvline(0.9, color="grey", linestyle=":")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=80)


def write_comparison(comparison: dict[str, Any], folder: Path) -> str:
    """Writes the three files, and returns the table."""
    summary = summarise(comparison)
    (folder / "comparison.json").write_text(json.dumps(summary, indent=1))
    text = table(summary)
    (folder / "comparison.md").write_text(text, encoding="utf-8")
    _plot(summary["methods"], folder / "comparison.png")
    return text
