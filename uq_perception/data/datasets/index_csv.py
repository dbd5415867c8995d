"""Data sets listed in an index.csv: one row a frame, with paths relative to the file."""

import csv
import io
import re
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uq_perception.data.camera_flags import CameraFlags
from uq_perception.data.image_files import read_depth_m, read_map, read_rgb
from uq_perception.data.sample import IGNORE, Sample, Source
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.mount import Mount
from uq_perception.perception.frame import NS_PER_S
from uq_perception.perception.speeds import speeds_along

INTRINSICS = ("fx", "fy", "cx", "cy")
MOUNT = ("height_m", "pitch_deg", "roll_deg")
KITTI_DRIVES = ("2011_", "unknown_drive_2011_")

Row = dict[str, str]


class _Entry(NamedTuple):
    row: Row
    camera: Camera | None
    mount: Mount
    stamp_ns: int | None
    position_m: np.ndarray | None
    speed_m_s: float | None = None


def open_index(path: Path, flags: CameraFlags) -> Source:
    """Checks the whole table now, and reads the images as they are asked for."""
    entries = []
    for line, row in _rows(path):
        try:
            entries.append(_Entry(row, _camera(row), _mount(row), _stamp_ns(row), _position_m(row)))
        except PerceptionError as error:
            raise PerceptionError(f"{path} line {line}: {error}") from None
    if not entries:
        raise PerceptionError(f"{path} lists no frames")
    entries = _with_speeds(entries)
    root = path.resolve().parent
    return Source(
        root.name,
        len(entries),
        lambda: (flags.applied(_sample(root, entry), entry.mount) for entry in entries),
    )


def _rows(path: Path) -> list[tuple[int, Row]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PerceptionError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        table = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        for start, (_, cells) in enumerate(table):
            header = [_column(cell) for cell in cells]
            if "image" in header:
                body = [entry for entry in table[start + 1 :] if any(entry[1])]
                return [(n, _row(header, cells, f"{path} line {n}")) for n, cells in body]
    raise PerceptionError(f"{path} has no header row with an 'image' column")


def _column(title: str) -> str:
    """Returns the column that a title names; "Height (m)" is height_m."""
    joined = "_".join(re.findall(r"\w+", title.lower()))
    return joined if joined in MOUNT else title.lower()


def _row(header: list[str], cells: list[str], where: str) -> Row:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise PerceptionError(f"{where}: there is more than one {repeated[0]!r} column")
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
        f"{name} is {row.get(name, '')!r}; give a number with a decimal point, such as 1.5"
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
        raise PerceptionError(f"stamp is {row['stamp']}; give it in seconds")
    return round(seconds * NS_PER_S)


def _position_m(row: Row) -> np.ndarray | None:
    if "pose" not in row:
        return None
    with suppress(ValueError):
        numbers = np.array(re.findall(r"[^\s,;\[\]()]+", row["pose"]), float)
        if len(numbers) in (12, 16) and np.isfinite(numbers).all():
            return numbers[3:12:4]
    raise PerceptionError(
        "pose must be twelve numbers with decimal points: world from camera, 3 x 4 by rows"
    )


def _with_speeds(entries: list[_Entry]) -> list[_Entry]:
    """Gives each frame the speed along its camera's poses."""
    paths: dict[tuple[str | None, ...], list[tuple[int, np.ndarray]]] = defaultdict(list)
    cameras = [(entry.row.get("drive"), entry.row.get("camera")) for entry in entries]
    for camera, entry in zip(cameras, entries, strict=True):
        if entry.stamp_ns is not None and entry.position_m is not None:
            paths[camera].append((entry.stamp_ns, entry.position_m))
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
        return root / row[column].replace("\\", "/")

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
        drive=drive,
        depth_m=read_depth_m(file("depth"), rgb.shape) if "depth" in row else None,
        truth=row.get("truth", "lidar").lower(),
        sky=mask("sky"),
        anomaly=mask("anomaly"),
        label_ids=read_map(file("classes"), np.uint8, rgb.shape) if "classes" in row else None,
        kitti=drive.startswith(KITTI_DRIVES),
    )
