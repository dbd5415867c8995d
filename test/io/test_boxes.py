"""Label files in KITTI's format, as people save them."""

import pytest

from uq_perception import PerceptionError
from uq_perception.core.classes import PERSON, VEHICLE
from uq_perception.io.datasets.kitti_boxes import read_boxes

TEXT = (
    "Van 0.00 1 -1.57 600 150 660 200 2.0 1.8 4.0 0 1.65 22 -1.5708\n"
    "Cyclist 0.5 0 0.2 10 100 40 180 -1 -1 -1 -1000 -1000 -1000 -10\n"
    "DontCare -1 -1 -10 500 160 520 170 -1 -1 -1 -1000 -1000 -1000 -10\n"
)


def read(tmp_path, data):
    (tmp_path / "boxes.txt").write_bytes(data)
    return read_boxes(tmp_path / "boxes.txt")


def test_a_file_gives_kinds_boxes_and_ranges(tmp_path):
    van, cyclist, unlabelled = read(tmp_path, TEXT.encode())
    assert (van.kind, van.box, van.is_clear) == (VEHICLE, (600, 150, 660, 200), True)
    assert van.cuboid.centre_m == pytest.approx((0, 0.65, 22))
    assert van.cuboid.face_m[2] == pytest.approx(20)
    assert (cyclist.kind, cyclist.cuboid, cyclist.is_clear) == (PERSON, None, False)
    assert unlabelled.kind is None
    assert read(tmp_path, b"") == ()


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        TEXT.replace(" ", "\t").upper().encode(),
        TEXT.replace("\n", " 0.93\n").encode(),  # a detector's score
    ],
)
def test_another_way_to_save_it_gives_the_same(tmp_path, data):
    assert read(tmp_path, data) == read(tmp_path, TEXT.encode())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace("Cyclist", "Radler"), "line 2.*must be one of car"),
        (TEXT.replace("1.65", "1,65"), "line 1.*decimal points"),
        (TEXT.replace("1.65", "nan"), "line 1.*decimal points"),
        (TEXT.replace("600 150 660 200", "600 150 60 50"), "left, top, right and bottom"),
        ("0 0.5 0.5 0.1 0.2\n", "must be one of car"),  # YOLO's format
        (TEXT * 400, "limit of 1,000 boxes"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_refused_by_its_number(tmp_path, text, cause):
    with pytest.raises(PerceptionError, match=cause):
        read(tmp_path, text.encode())
