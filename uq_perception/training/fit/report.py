"""Before and after, on the held-out stretches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uq_perception.training.held_out_scores import Figures
from uq_perception.training.licence import as_lines


def means(frames: Sequence[Figures]) -> Figures:
    return {name: round(float(np.mean([f[name] for f in frames])), 4) for name in frames[0]}


def as_text(report: dict[str, Any]) -> str:
    lines = [f"{report['frames']} frames, scored a held-out stretch at a time", ""]
    lines.append(f"{'':20}{'before':>8}{'after':>8}")
    for name, after in report["after"].items():
        before = f"{report['before'][name]:.3f}" if name in report["before"] else "-"
        lines.append(f"{name:20}{before:>8}{after:8.3f}")
    return "\n".join([*lines, "", *report["notes"], *as_lines(report["licences"])])
