"""Data sets listed in an index.csv: one row a frame, with paths relative to the file."""

import csv
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.core.speeds import speeds_along
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.mount import Mount
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.image_files import read_depth_m, read_map, read_rgb
from uq_perception.io.recording import Recording, of_items
from uq_perception.io.sample import IGNORE, Sample
from uq_perception.system.text_files import read_text

INTRINSICS = ("fx", "fy", "cx", "cy")
MOUNT = ("height_m", "pitch_deg", "roll_deg")
FILES = ("image", "depth", "sky", "anomaly", "classes")
TRUTHS = ("lidar", "lidar_accumulated", "rendered", "stereo", "stereo_coarse", "lidar_filled")
MAX_BYTES, MAX_TITLE_LINES = 128 * 2**20, 100
KITTI_DRIVES = ("2011_", "unknown_drive_2011_")

Row = dict[str, str]


class _Entry(NamedTuple):
    row: Row
    camera: Camera | None
    mount: Mount
    stamp_ns: int | None
    pose: np.ndarray | None
    speed_m_s: float | None = None


def open_index(path: Path, flags: CameraFlags) -> Recording:
    """Checks the whole table now, and reads the images as they are asked for."""
    root, entries = path.resolve().parent, []
    for line, row in _rows(path):
        try:
            _check_words(root, row)
            entries.append(_Entry(row, _camera(row), _mount(row), _stamp_ns(row), _pose(row)))
        except PerceptionError as error:
            raise PerceptionError(f"{path} line {line}: {error}") from None
    if not entries:
        raise PerceptionError(f"{path} lists no frames")
    return of_items(
        root.name,
        _with_speeds(entries),
        lambda entry: flags.applied(_sample(root, entry), entry.mount),
        [entry.stamp_ns for entry in entries],
        [entry.row.get("drive") for entry in entries],
    )


def _rows(path: Path) -> list[tuple[int, Row]]:
    """No cell has several lines, so each line is parsed alone, and a stray quote swallows none."""
    lines = list(enumerate(re.split(r"\r\n?|\n", read_text(path, MAX_BYTES)), start=1))
    for number, line in lines[:MAX_TITLE_LINES]:
        for delimiter in ",;\t":
            with suppress(PerceptionError):
                header = [_column(cell) for cell in _cells(line, delimiter, "")]
                if "image" in header:
                    break
        else:
            continue
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            raise PerceptionError(
                f"{path} line {number}: there is more than one {repeated[0]!r:.40} column"
            )
        table = ((n, _cells(text, delimiter, f"{path} line {n}")) for n, text in lines[number:])
        return [(n, _row(header, cells, f"{path} line {n}")) for n, cells in table if any(cells)]
    raise PerceptionError(f"{path} has no header row with an 'image' column")


def _cells(line: str, delimiter: str, where: str) -> list[str]:
    try:
        cells = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise PerceptionError(f"{where}: {error}") from None
    if cells and cells[-1].endswith("\n"):
        raise PerceptionError(f"{where}: a quote is not closed on its line")
    return [cell.strip() for cell in cells]


def _file(root: Path, row: Row, column: str) -> Path:
    return root / row[column].replace("\\", "/")


def _check_words(root: Path, row: Row) -> None:
    if row.get("truth", TRUTHS[0]).lower() not in TRUTHS:
        raise PerceptionError(f"truth is {row['truth']!r:.40}; use one of {', '.join(TRUTHS)}")
    for column in FILES:
        if column in row and not os.path.isfile(file := _file(root, row, column)):
            raise PerceptionError(f"{file!s:.300} does not exist")


def _column(title: str) -> str:
    """Returns the column that a title names; "Height (m)" is height_m."""
    joined = "_".join(re.findall(r"\w+", title.lower()))
    return joined if joined in MOUNT else title.lower()


def _row(header: list[str], cells: list[str], where: str) -> Row:
    if any(cells[len(header) :]):
        raise PerceptionError(f"{where}: {len(cells)} cells under {len(header)} column names")
    row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    if "image" not in row:
        raise PerceptionError(f"{where}: the image cell is empty")
    return row


def _number(row: Row, name: str) -> Decimal:
    """Reads a cell exactly, as a float has too few digits for a stamp's nanoseconds."""
    with suppress(InvalidOperation):
        if (number := Decimal(row.get(name, ""))).is_finite():
            return number
    raise PerceptionError(
        f"{name} is {row.get(name, '')!r:.40}; give a number with a decimal point, such as 1.5"
    )


def _camera(row: Row) -> Camera | None:
    if not any(name in row for name in INTRINSICS):
        return None
    return Camera(*(float(_number(row, name)) for name in INTRINSICS))


def _mount(row: Row) -> Mount:
    return Mount(**{name: float(_number(row, name)) for name in MOUNT if name in row})


def _stamp_ns(row: Row) -> int | None:
    if "stamp" not in row:
        return None
    if not 0 <= (seconds := _number(row, "stamp")) < 2**31:
        raise PerceptionError(f"stamp is {row['stamp']:.40}; give it in seconds")
    return round(seconds * NS_PER_S)


def _pose(row: Row) -> np.ndarray | None:
    if "pose" not in row:
        return None
    with suppress(ValueError):
        numbers = np.array(re.findall(r"[^\s,;\[\]()]+", row["pose"]), float)
        if len(numbers) in (12, 16) and np.isfinite(numbers).all():
            return numbers[:12].reshape(3, 4)
    raise PerceptionError(
        "pose must be twelve numbers with decimal points: world from camera, 3 x 4 by rows"
    )


def _with_speeds(entries: list[_Entry]) -> list[_Entry]:
    """Gives each frame the speed along its camera's poses."""
    paths: dict[tuple[str | None, ...], list[tuple[int, np.ndarray]]] = defaultdict(list)
    cameras = [(entry.row.get("drive"), entry.row.get("camera")) for entry in entries]
    for camera, entry in zip(cameras, entries, strict=True):
        if entry.stamp_ns is not None and entry.pose is not None:
            paths[camera].append((entry.stamp_ns, entry.pose[:, 3]))
    logs = {camera: speeds_along(path) for camera, path in paths.items()}
    return [
        entry._replace(speed_m_s=logs[camera].at(entry.stamp_ns))
        if camera in logs and entry.stamp_ns is not None
        else entry
        for camera, entry in zip(cameras, entries, strict=True)
    ]


def _sample(root: Path, entry: _Entry) -> Sample:
    row = entry.row

    def file(column: str) -> Path:
        return _file(root, row, column)

    def mask(column: str) -> np.ndarray | None:
        if column not in row:
            return None
        labels = read_map(file(column), np.uint8, rgb.shape)
        if ((labels > 1) & (labels != IGNORE)).any():
            raise PerceptionError(f"{file(column)} may hold only 0 (no), 1 (yes) and 255 (ignore)")
        return labels

    rgb = read_rgb(file("image"))
    drive = row.get("drive", root.name)
    return Sample(
        name=file("image").stem,
        rgb=rgb,
        camera=entry.camera,
        camera_name=row.get("camera", ""),
        stamp_ns=entry.stamp_ns,
        speed_m_s=entry.speed_m_s,
        pose=entry.pose,
        drive=drive,
        depth_m=read_depth_m(file("depth"), rgb.shape) if "depth" in row else None,
        truth=row.get("truth", "lidar").lower(),
        sky=mask("sky"),
        anomaly=mask("anomaly"),
        label_ids=read_map(file("classes"), np.uint8, rgb.shape) if "classes" in row else None,
        kitti=drive.startswith(KITTI_DRIVES),
    )
