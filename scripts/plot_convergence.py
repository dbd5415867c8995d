"""Plots how a camera calibrates itself on a drive that has a speed and measured depth.

    python scripts/plot_convergence.py DRIVE docs/convergence.png --enlarge 1.25 --told-pitch 3

The stream is told no height and a wrong pitch. The drive's own mount and depth only score it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from uq_perception.geometry.mount import Mount
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.stream import CameraStream

MAX_DEPTH_M = 80
PANELS = {
    "Height (m)": ("height in use", "true height"),
    "Pitch (degrees)": ("pitch in use", "true pitch"),
    "Share of the LiDAR's returns": ("within 25 %", "in the 90 % interval"),
    "Interval's width over the depth": ("median width",),
}


def frames(drive: Path, enlarge: float, told_pitch_deg: float) -> list[dict[str, object]]:
    stream, rows = CameraStream(LoadedModel(ModelFolder())), []
    for sample in open_source(drive, CameraFlags(), with_truth=True):
        frame = replace(
            sample.frame(), mount=Mount(None, told_pitch_deg), speed_m_s=enlarge * sample.speed_m_s
        )
        result = stream.process(frame, ("depth", "uncertainty"))
        truth_m = enlarge * sample.depth_m
        scored = (truth_m > 0) & (truth_m <= MAX_DEPTH_M)
        maps = truth_m, result.prediction.depth, result.lower_m, result.upper_m
        truth, depth, lower, upper = (values[scored] for values in maps)
        figures = {
            "time_s": sample.stamp_ns / 1e9,
            "height in use": result.camera.height_m or stream.model.manifest.height_m,
            "pitch in use": result.camera.pitch_deg,
            "calibrated": result.calibrated,
            "true height": enlarge * sample.camera.height_m,
            "true pitch": sample.camera.pitch_deg,
            "within 25 %": np.mean(np.maximum(depth / truth, truth / depth) < 1.25),
            "in the 90 % interval": np.mean((lower <= truth) & (truth <= upper)),
            "median width": np.nanmedian((upper - lower) / truth),
        }
        rows.append(figures)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("drive", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--enlarge", type=float, default=1.0, help="the world, and so the speed")
    parser.add_argument("--told-pitch", type=float, default=0.0, metavar="DEGREES")
    arguments = parser.parse_args()
    rows = frames(arguments.drive, arguments.enlarge, arguments.told_pitch)
    times_s = np.array([row["time_s"] for row in rows]) - rows[0]["time_s"]
    calibrated = [row["calibrated"] for row in rows]
    figure = Figure((9, 5), layout="constrained")
    for axes, (title, names) in zip(
        figure.subplots(2, 2, sharex=True).flat, PANELS.items(), strict=True
    ):
        for name in names:
            style = "--" if name.startswith("true") else "-"
            axes.plot(times_s, [row[name] for row in rows], style, label=name)
        axes.fill_between(
            times_s,
            0,
            1,
            calibrated,
            alpha=0.08,
            color="green",
            label="calibrated",
            transform=axes.get_xaxis_transform(),
        )
        axes.margins(y=0.1)
        axes.set_title(title)
        axes.legend(fontsize="small")
    figure.supxlabel("Seconds of driving")
    figure.savefig(arguments.out, dpi=90)


if __name__ == "__main__":
    main()
