"""Bags as vehicles record them: sensors at their own rates, in their own frames."""

import tracemalloc

import numpy as np
import pytest

from support.frames import scene
from support.recordings import BASE_FROM_EYE, MS, START_NS, lens, links, picture, scan, shifted
from uq_perception import Camera, PerceptionError
from uq_perception.geometry.poses import transformed
from uq_perception.io.bags.reader import TYPES, Record
from uq_perception.io.bags.topics import Topics
from uq_perception.io.bags.truth import nearest_pairs
from uq_perception.io.bags.writer import new_bag
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source

MOUNTS = [("/tf_static", links(0, "base", eye=BASE_FROM_EYE, roof=shifted(z=2)))]
CAMERA_30_HZ = [
    ("/cam/camera_info", lens()),
    *(("/cam/image", picture(ms)) for ms in range(0, 300, 33)),
]


@pytest.fixture
def read(tmp_path):
    def samples(messages, most=99, **topics):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        with new_bag(path) as bag:
            for number, (topic, message) in enumerate(messages):
                cdr = bytes(TYPES.serialize_cdr(message, message.__msgtype__))
                bag.write(Record(topic, message.__msgtype__, START_NS + number, cdr))
        return open_source(path, CameraFlags(), Topics(**topics), with_truth=True, most=most)

    return samples


def in_camera(sample):
    return transformed(sample.scan.points[:, :3], sample.scan.camera_from_lidar)


def test_each_scan_gets_its_nearest_frame_and_odometry_takes_out_the_motion_between(read):
    """At 20 m/s towards a post that stands 31 m from the start."""
    odometry = [("/tf", links(ms, "odom", base=shifted(x=ms / 50))) for ms in range(0, 400, 40)]
    scans = [("/points", scan(ms, (31 - ms / 50, 2, -1))) for ms in (10, 110, 210)]
    samples = list(read([*MOUNTS, *scans, *CAMERA_30_HZ, *odometry]))
    assert [(s.stamp_ns - START_NS) // MS for s in samples] == [0, 99, 198]
    for sample, ms in zip(samples, (0, 99, 198), strict=True):
        np.testing.assert_allclose(in_camera(sample), [[-2, 0.5, 30 - ms / 50]], atol=1e-4)
        np.testing.assert_array_equal(sample.rgb, scene(ms))


@pytest.mark.parametrize("seed", range(5))
def test_pairs_are_those_that_a_search_of_all_finds(seed):
    rng = np.random.default_rng(seed)
    images_ns, truths_ns = (START_NS + rng.integers(2 * 10**9, size=n) for n in (40, 1 + 7 * seed))
    gaps = np.abs(images_ns[:, None] - truths_ns)
    best = (gaps == gaps.min(axis=0)) & (gaps == gaps.min(axis=1)[:, None]) & (gaps <= 50 * MS)
    assert nearest_pairs(images_ns, truths_ns) == list(map(tuple, np.argwhere(best)))


def test_depth_images_in_metres_or_millimetres_on_the_cameras_grid(read):
    metres = np.full((96, 320), 12.5, np.float32)
    metres[0, :3] = np.nan, np.inf, -np.inf
    millimetres = np.nan_to_num(1000 * metres, posinf=0, neginf=0).astype("<u2").view(np.uint8)
    for depth in (
        picture(0, pixels=metres),
        picture(0, "eye", millimetres, width=320, encoding="16UC1"),
    ):
        (sample,) = read([*CAMERA_30_HZ, ("/depth/image", depth)])
        np.testing.assert_allclose(sample.depth_m[0, :4], [0, 0, 0, 12.5])


def test_a_depth_camera_elsewhere_goes_through_its_own_intrinsics_and_tf(read):
    depth_m = np.zeros((8, 8), np.float32)
    depth_m[4, 6] = 10
    messages = [*CAMERA_30_HZ, ("/tof/depth", picture(0, "tof", depth_m))]
    messages += [("/tf_static", links(0, "eye", tof=shifted(x=0.5)))]
    with pytest.raises(PerceptionError, match="there is no /tof/camera_info"):
        list(read(messages))
    (sample,) = read([*messages, ("/tof/camera_info", lens(Camera(10, 10, 4, 4), (8, 8)))])
    np.testing.assert_allclose(in_camera(sample), [[2.5, 0, 10]])


def test_what_is_ambiguous_is_asked_for(read):
    two = [*MOUNTS, *CAMERA_30_HZ, ("/a", scan(0, (5, 0, 0))), ("/b", scan(0, (9, 0, 0)))]
    with pytest.raises(PerceptionError, match="choose with --truth-topic: /a, /b"):
        read(two)
    with pytest.raises(PerceptionError, match="on /c; it has /a, /b"):
        read(two, truth="/c")
    assert in_camera(next(iter(read(two, truth="b"))))[0, 2] == pytest.approx(8)
    assert [s.scan for s in read(two, most=3, truth="none")] == [None] * 3
    other = [*two, ("/rear/info", lens(Camera(99, 99, 160, 48)))]
    assert next(iter(read(other, truth="a", info="/rear/info"))).camera.fx == 99


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([("/points", scan(0, (5, 0, 0)))], "no transform from 'roof' to 'eye'"),
        ([*MOUNTS, ("/points", scan(37_000, (5, 0, 0)))], r"\+37.00 s from the camera's"),
        ([*MOUNTS, *[("/points", scan(0, (5, 0, 0)))] * 2], "stamps on /points do not advance"),
        ([*MOUNTS, ("/tf", links(0, "eye", base=shifted())), ("/p", scan(0, (5, 0, 0)))], "loop"),
    ],
)
def test_a_bag_that_cannot_give_truth_says_why(read, messages, cause):
    with pytest.raises(PerceptionError, match=cause):
        list(read([*CAMERA_30_HZ, *messages]))


def test_a_bag_is_streamed(read):
    large = np.zeros((500, 1000, 3), np.uint8)
    messages = [*MOUNTS, ("/cam/camera_info", lens(size=(1000, 500)))]
    for ms in range(0, 6000, 100):
        messages += [("/cam/image", picture(ms, pixels=large)), ("/p", scan(ms, (5, 0, 0)))]
    tracemalloc.start()
    stamps_ms = [(sample.stamp_ns - START_NS) // MS for sample in read(messages, most=40)]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(stamps_ms), stamps_ms[0], stamps_ms[-1]) == (40, 0, 5900)
    assert peak_bytes < 12 * large.nbytes  # of 60
