"""Data sets listed in an index.csv: one row a frame, with paths relative to the file."""

import csv
import io
from pathlib import Path

import numpy as np

from uq_perception.data.image_files import read_depth_m, read_map, read_rgb
from uq_perception.data.sample import IGNORE, Sample, Source
from uq_perception.errors import PerceptionError
from uq_perception.runtime.camera import Camera

INTRINSICS = ("fx", "fy", "cx", "cy")
KITTI_DRIVES = ("2011_", "unknown_drive_2011_")

Row = dict[str, str]


def open_index(path: Path) -> Source:
    """Check the whole table now; read the images as they are asked for."""
    frames = [(row, _camera(row, f"{path} line {line}")) for line, row in _rows(path)]
    if not frames:
        raise PerceptionError(f"{path} lists no frames")
    root = path.resolve().parent
    return Source(root.name, len(frames), lambda: (_sample(root, *frame) for frame in frames))


def _rows(path: Path) -> list[tuple[int, Row]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PerceptionError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        table = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        for start, (_, cells) in enumerate(table):
            header = [cell.lower() for cell in cells]
            if "image" in header:
                body = [entry for entry in table[start + 1 :] if any(entry[1])]
                return [(n, _row(header, cells, f"{path} line {n}")) for n, cells in body]
    raise PerceptionError(f"{path} has no header row with an 'image' column")


def _row(header: list[str], cells: list[str], where: str) -> Row:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise PerceptionError(f"{where}: there is more than one {repeated[0]!r} column")
    if any(cells[len(header) :]):
        raise PerceptionError(f"{where}: {len(cells)} cells under {len(header)} column names")
    row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    if "image" not in row:
        raise PerceptionError(f"{where}: the image cell is empty")
    return row


def _camera(row: Row, where: str) -> Camera | None:
    if not any(name in row for name in INTRINSICS):
        return None
    values = []
    for name in INTRINSICS:
        try:
            values.append(float(row.get(name, "")))
        except ValueError:
            raise PerceptionError(
                f"{where}: {name} is {row.get(name, '')!r}; give fx, fy, cx and cy "
                "as numbers with a decimal point, such as 721.5"
            ) from None
    try:
        return Camera(*values)
    except PerceptionError as error:
        raise PerceptionError(f"{where}: {error}") from None


def _sample(root: Path, row: Row, camera: Camera | None) -> Sample:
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
        camera=camera,
        drive=drive,
        depth_m=read_depth_m(file("depth"), rgb.shape) if "depth" in row else None,
        truth=row.get("truth", "lidar").lower(),
        sky=mask("sky"),
        anomaly=mask("anomaly"),
        kitti=drive.startswith(KITTI_DRIVES),
    )
