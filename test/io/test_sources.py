import shutil

import numpy as np
import pytest

from support.datasets import write_depth, write_image, write_index, write_muad
from support.frames import scene
from uq_perception import Camera, PerceptionError
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.mount import Mount
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source

DRIVE = "2011_09_26_drive_0002_sync"


def read(path, **flags):
    return list(open_source(path, CameraFlags(**flags)))


@pytest.fixture
def index(tmp_path, street):
    return write_index(tmp_path, street) / "index.csv"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("image,depth", "Image,DEPTH"),
        lambda text: text.replace("\n", "\n\n,,,,,,,\n"),
        lambda text: "My drive\n" + text,
        lambda text: text.replace("/", "\\"),
    ],
)
def test_an_index_as_spreadsheets_save_it(index, street, saved):
    index.write_bytes(saved(index.read_text()).encode())
    _, second = read(index)
    assert (second.camera, second.drive) == (Camera(480, 480, 413.5, 115), "street_0")
    np.testing.assert_array_equal(second.rgb, street[1].rgb)
    np.testing.assert_array_equal(second.sky, street[1].sky)
    np.testing.assert_allclose(second.depth_m[150:], street[1].depth_m[150:], atol=1 / 500)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (
            lambda text: text.replace(",", ";").replace("413.5", "413,5"),
            "2: cx must .* not '413,5'",
        ),
        (lambda text: text.replace("413.5", "413,5"), "line 2: 11 cells under 10"),
        (lambda text: text.replace("480.0", "0", 1), "line 2: camera fx"),
        (lambda text: text.replace("413.5", ""), "line 2: cx is empty"),
        (lambda text: text.replace("image,", "picture,"), "'image' column"),
        (lambda text: text.replace("depth/1", "depth/7"), "7.png does not exist"),
        (lambda text: text.replace("depth/", "sky/"), "one-channel uint16"),
        (lambda text: text.replace("street_0", '"street_0', 1), "line 2: a quote is not closed"),
        (lambda text: text.replace("drive", "truth"), "line 2: truth must .* not 'street_0'"),
        (lambda text: text.splitlines()[0], "lists no frames"),
    ],
)
def test_a_broken_index_is_named(index, saved, cause):
    index.write_text(saved(index.read_text()))
    with pytest.raises(PerceptionError, match=cause):
        read(index)


@pytest.fixture
def kitti_root(tmp_path):
    day = tmp_path / "2011_09_26"
    for number in range(2):
        write_image(day / DRIVE / f"image_02/data/{number:010d}.png", scene(number))
    (day / DRIVE / "image_02/timestamps.txt").write_text(
        "2011-09-26 13:10:51.168593664\n2011-09-26 13:10:51.272099072\n"
    )
    (day / "calib_cam_to_cam.txt").write_text(
        "calib_time: 09-Jan-2012 13:57:47\nR_rect_00: 1 0 0 0 1 0 0 0 1\n"
        "P_rect_02: 200 0 160 100 0 200 48 0 0 0 1 0\n"
    )
    (day / "calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    (day / DRIVE / "velodyne_points/data").mkdir(parents=True)
    points = [[10, 0, -1, 0], [20, -0.5, -2, 0], [-10, 0, -1, 0]]  # one hidden, one behind
    np.array(points, "<f4").tofile(day / DRIVE / "velodyne_points/data/0000000000.bin")
    return tmp_path


def test_a_kitti_scan_is_projected_with_the_cameras_offset_once(kitti_root):
    first, second = read(kitti_root / "2011_09_26" / DRIVE)
    assert first.stamp_ns == 1317042651168593664
    assert np.argwhere(first.depth_m).tolist() == [[68, 170]]
    assert first.depth_m[68, 170] == 10
    assert second.depth_m is None
    assert len(read(kitti_root)) == 2


def test_kitti_without_its_calibration_says_so(kitti_root):
    (kitti_root / "2011_09_26/calib_cam_to_cam.txt").unlink()
    with pytest.raises(PerceptionError, match="unpack the day's calibration"):
        read(kitti_root / "2011_09_26" / DRIVE)


@pytest.mark.parametrize(
    "line", ["2011_09_26/{}/image_02/data/{:010d}.png x.png 721.5", "2011_09_26/{} {} l"]
)
def test_an_eigen_list_takes_the_frames_with_annotated_depth(kitti_root, line):
    truth = kitti_root / "val" / DRIVE / "proj_depth/groundtruth/image_02/0000000001.png"
    write_depth(truth, np.full((96, 320), 7.5))
    (kitti_root / "eigen.txt").write_text("".join(line.format(DRIVE, n) + "\r\n" for n in (0, 1)))
    for path in ("eigen.txt", "val"):
        (sample,) = read(kitti_root / path)
        assert (sample.depth_m == 7.5).all()
        assert sample.kitti
        np.testing.assert_array_equal(sample.rgb, scene(1))


def test_an_eigen_list_may_name_the_right_camera(kitti_root):
    day = kitti_root / "2011_09_26"
    write_image(day / DRIVE / "image_03/data/0000000000.png", scene(2))
    with (day / "calib_cam_to_cam.txt").open("a") as file:
        file.write("P_rect_03: 210 0 160 0 0 210 48 0 0 0 1 0\n")
    (kitti_root / "eigen.txt").write_text(f"2011_09_26/{DRIVE} 0 r")
    (sample,) = read(kitti_root / "eigen.txt")
    assert (sample.camera.fx, sample.depth_m, sample.kitti) == (210, None, True)
    np.testing.assert_array_equal(sample.rgb, scene(2))


def test_the_depth_benchmarks_selection(tmp_path):
    name = DRIVE + "_{}_0000000005_image_02"
    write_image(tmp_path / "image" / f"{name.format('image')}.png", scene())
    write_depth(
        tmp_path / "groundtruth_depth" / f"{name.format('groundtruth_depth')}.png",
        np.full((96, 320), 3),
    )
    (tmp_path / "intrinsics").mkdir()
    (tmp_path / "intrinsics" / f"{name.format('image')}.txt").write_text(
        "721 0 596 0 721 149 0 0 1 \n"
    )
    (sample,) = read(tmp_path)
    assert (sample.camera.cx, sample.depth_m[0, 0], sample.drive) == (596, 3, DRIVE[:-5])
    assert not sample.kitti  # so it is scored whole, and not in the Eigen split's crop


@pytest.mark.parametrize("camera", [0, 2])
def test_a_kitti_odometry_sequence(tmp_path, camera):
    sequence = tmp_path / "sequences" / "04"
    for number in range(2):
        write_image(sequence / f"image_{camera}/{number:06d}.png", scene(number))
    lines = [f"P{n}: 200 0 160 {50 * n} 0 200 48 0 0 0 1 0" for n in range(4)]
    (sequence / "calib.txt").write_text("\n".join([*lines, "Tr: 0 -1 0 0 0 0 -1 0 1 0 0 0"]))
    (sequence / "times.txt").write_text("0.000000e+00\n1.041284e-01\n")
    (sequence / "velodyne").mkdir()
    np.array([10, 0, -1, 0], "<f4").tofile(sequence / "velodyne/000000.bin")
    for path in (sequence, tmp_path):
        first, second = read(path)
        assert (first.camera.fx, second.stamp_ns - first.stamp_ns) == (200, 104_128_400)
        assert np.argwhere(first.depth_m).tolist() == [[68, 160 + 5 * camera]]


@pytest.mark.muad
def test_muad_depth_and_labels(tmp_path):
    labels = np.zeros((96, 320), np.uint8)
    labels[0, :6] = 10, 19, 20, 21, 255, 13
    depth_m = np.where(labels == 10, 0, 12.5)
    write_muad(tmp_path / "test_OOD", [(scene(), depth_m, labels)])
    (sample,) = read(tmp_path / "test_OOD", fov_deg=90)
    assert sample.sky[0, :6].tolist() == [1, 0, 0, 255, 255, 0]
    assert sample.anomaly[0, :6].tolist() == [0, 1, 1, 255, 255, 0]
    np.testing.assert_allclose(sample.depth_m, depth_m, atol=1e-4)
    assert sample.camera.fx == pytest.approx(160)
    (tmp_path / "test_OOD/leftDepth").rename(tmp_path / "test_OOD_depth")
    np.testing.assert_array_equal(read(tmp_path)[0].depth_m, sample.depth_m)
    shutil.rmtree(tmp_path / "test_OOD_depth")
    assert read(tmp_path)[0].depth_m is None


def test_images_come_in_counting_order(tmp_path):
    for name in ("f10.png", "f2.JPG", "f1.png"):
        write_image(tmp_path / name, scene())
    (tmp_path / "._f1.png").write_bytes(b"left by macOS")
    assert [sample.name for sample in read(tmp_path)] == ["f1", "f2", "f10"]


@pytest.mark.parametrize(
    ("names", "stamps_s"),
    [("c2_9 c2_10", [1, 1.1]), ("1 3", [None] * 2), ("a1 b2", [None] * 2), ("a", [None])],
)
def test_only_images_that_count_up_are_a_video(tmp_path, names, stamps_s):
    for name in names.split():
        write_image(tmp_path / f"{name}.png", scene())
    assert [one.stamp_ns and one.stamp_ns / 1e9 for one in read(tmp_path)] == stamps_s


def with_columns(index, header, cells):
    first, *rows = index.read_text().splitlines()
    index.write_text("\n".join([f"{first},{header}", *(f"{row},{cells}" for row in rows)]))
    return index


def test_an_index_gives_the_mount_and_flags_override_it(index):
    with_columns(
        index, "height_m,pitch_deg,roll_deg,camera,stamp", "1.4,2.5,,front,1317042652.204035"
    )
    sample = read(index)[0]
    assert (mount_of(sample.camera), sample.camera_name) == (Mount(1.4, 2.5), "front")
    assert sample.stamp_ns == 1317042652_204035000
    assert mount_of(read(index, mount=Mount(pitch_deg=0))[0].camera) == Mount(1.4, 0)
    with pytest.raises(PerceptionError, match="--base-frame needs a bag"):
        read(index, base_frame="base_link")


def test_the_mount_is_read_under_titles_typed_as_words(index):
    with_columns(index, "Height (m),Pitch Deg,roll-deg", "1.4,2.5,-1")
    assert mount_of(read(index)[0].camera) == Mount(1.4, 2.5, -1)


def test_an_index_without_intrinsics_keeps_its_mount(tmp_path):
    write_image(tmp_path / "0.png", scene())
    (tmp_path / "index.csv").write_text("image,height_m\n0.png,0.9\n")
    assert read(tmp_path, fov_deg=90)[0].camera.height_m == 0.9


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("height_m", "165", "height_m must be from 0 to 10 metres"),
        ("height_m", "1.65 m", "height_m must be a number .* not '1.65 m'"),
        ("pitch_deg", "nan", "pitch_deg must be a number .* not 'nan'"),
        ("stamp", "1317042652204035000", "stamp must be a time in seconds"),
        ("pose", "1 0 0", "pose must be 12 numbers .* not 3"),
    ],
)
def test_a_bad_cell_is_named(index, column, cell, cause):
    with pytest.raises(PerceptionError, match=f"line 2: .*{cause}"):
        read(with_columns(index, column, cell))
