"""Real drives through the real node in its own process, scored on what it published."""

import subprocess
import sys
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from support.frames import CAMERA, scene, stamped
from support.replays import messages_of, run
from support.rig import values, xyz
from uq_perception.geometry.mount import Mount
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.messages.image import image_array
from uq_perception.io.sample import Sample
from uq_perception.io.sources import open_source
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.outputs.objects import TRACK


def replayed(folder, source, model, frames, *options):
    """The result bag's messages, with every frame answered. The mount goes by the bag's TF."""
    run("to-bag", source, "--out", folder / "input", *options)
    outputs = OUTPUTS.keys() - {"objects"}  # which a reader of standard types passes over
    flags = ("--model", model, "--base-frame", "base_link", "--odometry-topic", "none")
    run("replay", folder / "input", *flags, "--outputs", *outputs, "--out", folder / "result")
    topics = messages_of(folder / "result")
    stamps = [message.header.stamp for message in topics["/camera/image"]]
    assert len(stamps) == frames > 0
    for name in (*outputs, "status"):
        assert [stamped(message).header.stamp for message in topics[name]] == stamps, name
    return topics


def assert_accurate(topics, truths_m):
    scores = []
    for number, truth_m in enumerate(truths_m):
        measured = (truth_m > 0) & (truth_m < 80)
        depth, lower, upper, sky, anomaly = (
            image_array(topics[name][number])[measured]
            for name in ("depth", "depth_lower", "depth_upper", "sky_mask", "anomaly_mask")
        )
        truth = truth_m[measured]
        close = np.maximum(depth / truth, truth / depth) < 1.25
        scores.append(
            [m.mean() for m in (close, (lower <= truth) & (truth <= upper), sky > 0, anomaly > 0)]
        )
    d1, coverage, false_sky, anomalous = np.mean(scores, axis=0)
    print(f"{d1=:.3f} {coverage=:.3f} {false_sky=:.4f} {anomalous=:.4f}")
    assert d1 > 0.8
    assert 0.82 < coverage < 0.97
    assert false_sky < 0.01
    assert anomalous < 0.05


def transformed(points, link):
    q = link.transform.rotation
    t = link.transform.translation
    return np.add(Rotation.from_quat([q.x, q.y, q.z, q.w]).apply(points), (t.x, t.y, t.z))


def rendered(points, info):
    """The depth of the nearest point in each pixel; 0 for none."""
    points = points[points[:, 2] > 0.5]
    points = points[np.argsort(-points[:, 2])]
    u, v = (points @ info.k.reshape(3, 3).T / points[:, 2:])[:, :2].round().astype(int).T
    seen = (u >= 0) & (u < info.width) & (v >= 0) & (v < info.height)
    depth_m = np.zeros((info.height, info.width))
    depth_m[v[seen], u[seen]] = points[seen, 2]
    return depth_m


@pytest.fixture(scope="module")
def topics(tmp_path_factory, drive, real_model):
    return replayed(tmp_path_factory.mktemp("kitti"), drive, real_model, 10)


@pytest.fixture(scope="module")
def scans(topics):
    """The bag's LiDAR sweeps in the camera's frame, by the bag's own TF."""
    (link,) = (t for t in topics["/tf_static"][0].transforms if t.child_frame_id == "lidar")
    return [transformed(xyz(cloud), link) for cloud in topics["/lidar/points"]]


def test_kitti_depth_against_the_bags_lidar(topics, scans):
    assert_accurate(topics, [rendered(scan, topics["camera_info"][0]) for scan in scans])
    for status, sky in zip(topics["status"], topics["sky_mask"], strict=True):
        assert values(status.status[0])["trusted"] == "true"
        assert image_array(sky)[:100].any()
        assert not image_array(sky)[200:].any()


def test_kitti_replay_reports_live_coverage(topics):
    status = topics["status"][-1].status[0]
    assert int(values(status)["lidar_scans"]) >= 8
    assert values(status)["calibrated"] == "true"
    assert 0.85 < float(values(status)["lidar_coverage"]) < 0.98
    assert float(values(status)["lidar_abs_rel"]) < 0.2
    assert "coverage" not in status.message


def test_kitti_replay_warns_when_the_lidars_ranges_are_scaled(kitti, real_model, tmp_path):
    longer = [replace(s, scan=replace(s.scan, points=1.4 * s.scan.points)) for s in kitti[:7]]
    write_samples([replace(one, speed_m_s=None) for one in longer], tmp_path / "bag")
    log = run("replay", tmp_path / "bag", "--model", real_model, "--out", tmp_path / "result")
    assert "the 90% interval holds" in log
    assert "against the LiDAR, over the last" in log


def test_kitti_first_published_depth_is_the_estimators(topics, kitti, estimator):
    expected = estimator(kitti[0].rgb, kitti[0].camera).depth
    np.testing.assert_array_equal(image_array(topics["depth"][0]), expected)


def test_kitti_obstacles_and_free_space_against_lidar(topics, scans):
    """An obstacle is a LiDAR return 0.5 to 2 m above the road, within 25 m."""
    info = topics["camera_info"][0]
    found = []
    wrongly_free = []
    free_shares = []
    for scan, obstacles, free in zip(scans, topics["obstacles"], topics["free_space"], strict=True):
        lane = scan[
            (np.abs(scan[:, 0]) < 1.5) & (scan[:, 2] > 4) & (scan[:, 2] < 12) & (scan[:, 1] > 1.4)
        ]
        level = np.column_stack([scan[:, 0], scan[:, 2], np.ones(len(scan))])
        road = np.linalg.lstsq(
            np.column_stack([lane[:, 0], lane[:, 2], np.ones(len(lane))]), lane[:, 1], rcond=None
        )[0]
        height_m = level @ road - scan[:, 1]
        solid_m = rendered(scan[(height_m > 0.5) & (height_m < 2) & (scan[:, 2] < 25)], info)
        flat = rendered(scan[(np.abs(height_m) < 0.1) & (scan[:, 2] < 15)], info) > 0

        marked_m = rendered(xyz(obstacles), info)
        nearest_m = cv2.erode(
            np.where(marked_m > 0, marked_m, 999).astype(np.float32), np.ones((7, 7))
        )
        nearest_m[nearest_m == 999] = np.inf
        found.append(nearest_m[solid_m > 0] / solid_m[solid_m > 0])
        cleared = cv2.dilate(np.uint8(rendered(xyz(free), info) > 0), np.ones((3, 3))) > 0
        wrongly_free.append(cleared[solid_m > 0])
        free_shares.append([cleared[flat].mean(), np.isfinite(nearest_m[flat]).mean()])
    ranges = np.concatenate(found)
    false_road = np.concatenate(wrongly_free).mean()
    recall = np.isfinite(ranges).mean()
    near_enough = (ranges < 1.1).mean()
    road_cleared, road_marked = np.mean(free_shares, axis=0)
    print(f"{recall=:.3f} {near_enough=:.3f} {false_road=:.4f}")
    print(f"{road_cleared=:.3f} {road_marked=:.3f}")
    assert recall > 0.9
    assert near_enough > 0.45  # most of the rest is a mesh fence, which the net looks through
    assert false_road < 0.01
    assert road_cleared > 0.7
    assert road_marked < 0.05


def test_kitti_scan_and_grid_against_lidar(topics, scans):
    """Seen from above, in the bag's base_link. The lane is clear to 15 m in these frames."""
    (link,) = (t for t in topics["/tf_static"][0].transforms if t.header.frame_id == "base_link")
    figures = []
    for lidar, scan, grid in zip(scans, topics["scan"], topics["occupancy"], strict=True):
        assert scan.header.frame_id == grid.header.frame_id == "base_link"
        x, y, z = transformed(lidar, link).T
        seen = (x > 6.5) & (x < 25) & (np.abs(y) < np.minimum(5, 0.7 * x))
        solid = np.c_[x, y][seen & (z > 0.5) & (z < 2)]
        lane = np.c_[x, y][seen & (x < 15) & (np.abs(y) < 0.8) & (z < 0.2)]

        cells = grid.data.reshape(grid.info.height, -1)
        corner = grid.info.origin.position
        angles = np.linspace(scan.angle_min, scan.angle_max, len(scan.ranges))
        hit = np.isfinite(scan.ranges)
        returns = scan.ranges[hit, None] * np.c_[np.cos(angles), np.sin(angles)][hit]
        occupied, free = (
            (np.argwhere(where)[:, ::-1] + 0.5) * grid.info.resolution + (corner.x, corner.y)
            for where in (cells >= 50, (cells >= 0) & (cells < 10))
        )
        for marked in (occupied, returns):
            assert not ((marked[:, 0] < 10) & (np.abs(marked[:, 1]) < 1)).any()
        beams_m = scan.ranges[np.abs(angles[:, None] - np.arctan2(*solid.T[::-1])).argmin(axis=0)]
        near = [(occupied, solid, 1), (free, solid, 0.2), (free, lane, 0.5)]
        figures.append(
            [np.mean(cKDTree(ours).query(true)[0] < reach_m) for ours, true, reach_m in near]
            + [np.mean(beams_m < np.linalg.norm(solid, axis=1) + 1)]
        )
    recall, wrongly_free, lane_free, stopped = np.mean(figures, axis=0)
    print(f"{recall=:.3f} {wrongly_free=:.3f} {lane_free=:.3f} {stopped=:.3f}")
    assert recall > 0.9
    assert wrongly_free < 0.02
    assert lane_free > 0.9
    assert stopped > 0.75  # within a metre of the return


@pytest.mark.slow
def test_kitti_a_car_that_draws_away_is_followed(data, real_model, tmp_path):
    """It is the nearest object in the first of these frames. Then another overtakes."""
    flags = CameraFlags(mount=Mount(1.65, 0))
    samples = list(islice(open_source(data / "drives" / "kitti_0013_test", flags), 10, 36))
    write_samples(samples, tmp_path / "bag")
    options = ("--model", real_model, "--base-frame", "base_link", "--out", tmp_path / "result")
    run("replay", tmp_path / "bag", *options, "--outputs", "tracks", "object_markers")
    topics = messages_of(tmp_path / "result")
    frames = [cloud.data.view(TRACK) for cloud in topics["tracks"]][2:]  # once confirmed
    samples = samples[2:]
    number = next(one["id"] for one in frames[0] if 8 < one["range"] < 13)
    track = np.concatenate([tracks[tracks["id"] == number] for tracks in frames])
    assert (len(track), set(track["class"])) == (len(samples), {3})

    truths_m = []
    for sample, car in zip(samples, track, strict=True):
        camera = sample.camera
        reach = round(0.4 * camera.fx / car["z"])
        u = round(camera.cx + camera.fx * car["x"] / car["z"])
        v = round(camera.cy + camera.fy * car["y"] / car["z"])
        window_m = sample.depth_m[v : v + reach, u - reach : u + reach]  # under its rear window
        truths_m.append(np.median(window_m[window_m > 0]))
    times_s = np.array([sample.stamp_ns - samples[0].stamp_ns for sample in samples]) / 1e9
    speed_m_s, start_m = np.polyfit(times_s, truths_m, 1)
    jumps = np.abs(np.diff(np.log(track["range"] / (start_m + speed_m_s * times_s))))
    covered = (track["range_lower"] < truths_m) & (truths_m < track["range_upper"])
    print(f"{jumps.max()=:.3f} {covered.mean()=:.2f} {speed_m_s=:.2f} {track[-1]=}")
    assert jumps.max() < 0.02
    assert covered.mean() > 0.8
    assert track["closing_speed_lower"][-1] < -speed_m_s < track["closing_speed_upper"][-1] < 0
    assert track["time_to_collision_lower"][-1] == np.inf
    labels = {m.id: m.text for m in topics["object_markers"][-1].markers if m.ns == "label"}
    assert labels[number].startswith(f"vehicle {track['range'][-1]:.1f} m (")


def test_a_ros1_bag_of_compressed_images(data, tiny_model, tmp_path):
    path = data / "bags" / "aruco_marker.bag"
    run("replay", path, "--model", tiny_model, "--out", tmp_path / "out")
    with Bag(tmp_path / "out") as bag:
        (camera,) = (topic for topic, kind in bag.kinds.items() if kind.endswith("CompressedImage"))
        assert bag.counts["/uq_perception/depth"] == bag.counts[camera] > 0


@pytest.mark.slow
def test_replay_fails_when_no_frame_is_answered(tiny_model, tmp_path):
    cv2.imwrite(str(tmp_path / "red.png"), np.full((96, 320, 3), (0, 0, 255), np.uint8))
    run("to-bag", tmp_path / "red.png", "--fov", 80, "--out", tmp_path / "bag")
    log = run(
        "replay", tmp_path / "bag", "--model", tiny_model, "--out", tmp_path / "out", status=1
    )
    assert "did not serve the frame" in log.splitlines()[-1]
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_interrupted_replay_leaves_nothing_and_spares_its_input(tiny_model, tmp_path):
    write_samples([Sample(str(n), scene(n), CAMERA) for n in range(300)], tmp_path / "bag")
    before = (tmp_path / "bag" / "bag.db3").read_bytes()
    command = [sys.executable, "-m", "uq_perception", "replay", tmp_path / "bag"]
    command += ["--model", tiny_model, "--out", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("replaying" in line for line in process.stderr)
        process.terminate()
        log = process.stderr.read()  # ends only once the node, which shares it, has ended too
    assert process.returncode == 130, log
    assert list(tmp_path.iterdir()) == [tmp_path / "bag"]
    assert (tmp_path / "bag" / "bag.db3").read_bytes() == before
