"""Data sets listed in an index.csv: one row a frame, with paths relative to the file."""

import csv
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from uq_perception.core.frame import NS_PER_S
from uq_perception.core.speeds import speeds_along
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.mount import Mount
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.datasets.kitti_boxes import read_boxes
from uq_perception.io.image_files import read_depth_m, read_map, read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import IGNORE, Sample
from uq_perception.system.text_files import read_text
from uq_perception.system.validation import errors_in

INTRINSICS = ("fx", "fy", "cx", "cy")
MOUNT = ("height_m", "pitch_deg", "roll_deg")
LABELS = ("sky", "anomaly", "classes")
FILES = ("image", "depth", "boxes", *LABELS)
TRUTHS = ("lidar", "lidar_accumulated", "rendered", "stereo", "stereo_coarse", "lidar_filled")
MAX_BYTES = 128 * 2**20
MAX_LINES = 500_000
MAX_LINE_LENGTH = 2**16
MAX_TITLE_LINES = 100
KITTI_DRIVES = ("2011_", "unknown_drive_2011_")
ALLOWED = dict.fromkeys(INTRINSICS + MOUNT, "a number with a decimal point, such as 1.5") | {
    "stamp": "a time in seconds, such as 1317042652.2",
    "pose": "12 numbers with decimal points (world from camera, 3 x 4 by rows)",
    "truth": f"one of {', '.join(TRUTHS)}",
}


class _Row(BaseModel, allow_inf_nan=False):
    """One frame's cells. An empty cell takes the default."""

    files: dict[str, Path]  # by column
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    height_m: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    stamp: Decimal | None = Field(None, ge=0, lt=2**31)  # a float would lose the nanoseconds
    pose: list[float] | None = Field(None, min_length=12, max_length=12)
    truth: str = Field("lidar", pattern=f"^({'|'.join(TRUTHS)})$")
    drive: str
    camera: str = ""

    @property
    def stamp_ns(self) -> int | None:
        return None if self.stamp is None else round(self.stamp * NS_PER_S)

    def geometry(self) -> tuple[Camera | None, Mount]:
        given = [getattr(self, name) for name in INTRINSICS]
        if 0 < given.count(None) < len(given):
            raise PerceptionError(f"{INTRINSICS[given.index(None)]} is empty; give all or none")
        camera = None if None in given else Camera(*given)
        return camera, Mount(self.height_m, self.pitch_deg, self.roll_deg)


def open_index(path: Path, flags: CameraFlags) -> Recording:
    """Checks the whole table now, and reads the images as they are asked for."""
    root = path.resolve().parent
    rows = _rows(path, root)
    if not rows:
        raise PerceptionError(f"{path} lists no frames")
    positions = defaultdict(list)
    for row in rows:
        if row.pose and row.stamp_ns is not None:
            positions[row.drive, row.camera].append((row.stamp_ns, np.array(row.pose[3::4])))
    speeds = {camera: speeds_along(along) for camera, along in positions.items()}

    def read(row: _Row) -> Sample:
        camera, mount = row.geometry()
        log = speeds.get((row.drive, row.camera))
        speed_m_s = None if log is None or row.stamp_ns is None else log.at(row.stamp_ns)
        return flags.applied(_sample(row, camera, speed_m_s), mount)

    return of_items(root.name, rows, read, [r.stamp_ns for r in rows], [r.drive for r in rows])


def _rows(path: Path, root: Path) -> list[_Row]:
    """Parses each line alone, as no cell has several, so that a stray quote swallows none."""
    lines = re.split(r"\r\n?|\n", read_text(path, MAX_BYTES), maxsplit=MAX_LINES)
    if len(lines) > MAX_LINES and lines[-1]:
        raise PerceptionError(f"{path} is over the limit of {MAX_LINES:,} lines; split it")
    header_line, header, delimiter = _header(lines, path)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise PerceptionError(
            f"{path} line {header_line}: there is more than one {repeated[0]!r:.40} column"
        )
    rows = []
    for number, line in enumerate(lines[header_line:], header_line + 1):
        with errors_in(f"{path} line {number}", ALLOWED):
            if any(cells := _cells(line, delimiter)):
                rows.append(_row(header, cells, root))
    return rows


def _header(lines: list[str], path: Path) -> tuple[int, list[str], str]:
    """Returns the header row's line number, its columns and its delimiter."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1):
        for delimiter in ",;\t":
            with suppress(PerceptionError):
                if "image" in (header := [_column(cell) for cell in _cells(line, delimiter)]):
                    return number, header, delimiter
    raise PerceptionError(f"{path} has no header row with an 'image' column")


def _cells(line: str, delimiter: str) -> list[str]:
    if len(line) > MAX_LINE_LENGTH:
        raise PerceptionError(f"it is over the limit of {MAX_LINE_LENGTH:,} characters")
    try:
        cells = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise PerceptionError(str(error)) from None
    if cells and cells[-1].endswith("\n"):
        raise PerceptionError("a quote is not closed on its line")
    return [cell.strip() for cell in cells]


def _column(title: str) -> str:
    """Returns the column that a title names; "Height (m)" is height_m."""
    joined = "_".join(re.findall(r"\w+", title.lower()))
    return joined if joined in MOUNT else title.lower()


def _row(header: list[str], cells: list[str], root: Path) -> _Row:
    if any(cells[len(header) :]):
        raise PerceptionError(f"{len(cells)} cells under {len(header)} column names")
    given: dict[str, Any] = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    if "image" not in given:
        raise PerceptionError("the image cell is empty")
    given["files"] = {c: root / given[c].replace("\\", "/") for c in FILES if c in given}
    if missing := [file for file in given["files"].values() if not os.path.isfile(file)]:
        raise PerceptionError(f"{missing[0]!s:.300} does not exist")
    if "truth" in given:
        given["truth"] = given["truth"].lower()
    if "pose" in given:
        numbers = re.findall(r"[^\s,;\[\]()]+", given["pose"])
        given["pose"] = numbers[:12] if len(numbers) == 16 else numbers  # 4 x 4
    row = _Row.model_validate({"drive": root.name} | given)
    row.geometry()  # which checks the ranges
    return row


def _sample(row: _Row, camera: Camera | None, speed_m_s: float | None) -> Sample:
    files = row.files
    rgb = read_rgb(files["image"])
    labels = {c: read_map(files[c], np.uint8, rgb.shape) for c in LABELS if c in files}
    for column, values in labels.items():
        if column != "classes" and ((values > 1) & (values != IGNORE)).any():
            raise PerceptionError(f"{files[column]} may hold only 0 (no), 1 (yes) and 255 (ignore)")
    return Sample(
        name=files["image"].stem,
        rgb=rgb,
        camera=camera,
        camera_name=row.camera,
        stamp_ns=row.stamp_ns,
        speed_m_s=speed_m_s,
        pose=np.reshape(row.pose, (3, 4)) if row.pose else None,
        drive=row.drive,
        depth_m=read_depth_m(files["depth"], rgb.shape) if "depth" in files else None,
        truth=row.truth,
        sky=labels.get("sky"),
        anomaly=labels.get("anomaly"),
        label_ids=labels.get("classes"),
        boxes=read_boxes(files["boxes"]) if "boxes" in files else None,
        kitti=row.drive.startswith(KITTI_DRIVES),
    )
