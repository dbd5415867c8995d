"""Two rules on seeded scenes: no answer ends a ray, and the cloud, scan and grid agree."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree

from support.scenes import LEVEL, Plate, result_of
from uq_perception.core import classes
from uq_perception.geometry.camera import pixel_rays
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.geometry.poses import transformed
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import CELL_M, CELLS, OCCUPIED, TopDownView


def scene(seed, **options):
    rng = np.random.default_rng(seed)
    camera = replace(
        LEVEL,
        height_m=rng.uniform(0.8, 2.5),
        pitch_deg=rng.uniform(-2, 12),
        roll_deg=rng.uniform(-15, 15),
    )
    kinds = classes.OTHER, classes.ROAD, classes.VEHICLE
    ranges_m = np.sort(rng.uniform(6, 30, 3))[::-1]
    plates = [
        Plate(ahead_m, rng.uniform(-4, 4), rng.uniform(0.3, 3), rng.uniform(0.6, 2.5), kind)
        for ahead_m, kind in zip(ranges_m, rng.choice(kinds, 3), strict=True)
    ]
    return rng, result_of(*plates, camera=camera, **options)


def from_above(cloud, seen):
    xyz = np.column_stack([cloud[axis] for axis in "xyz"])
    return transformed(xyz, seen.base_from_rectified)[:, :2]


def cells_m(chosen):
    return (np.argwhere(chosen)[:, ::-1] + 0.5 - CELLS / 2) * CELL_M


def polar(xy_m):
    return np.arctan2(xy_m[:, 1], xy_m[:, 0]), np.hypot(*xy_m.T)


@pytest.mark.parametrize("seed", range(15))
def test_nothing_is_free_or_ranged_behind_a_pixel_with_no_answer(seed):
    rng, result = scene(seed)
    row, column = rng.integers(170, 215), rng.integers(100, 450)
    patch = np.s_[row : row + 12, column : column + 90]
    result.maps.depth[patch] = result.maps.uncertainty[patch] = np.nan
    clouds = Clouds(result)
    seen = TopDownView(result, clouds)
    rays = pixel_rays(result.camera, np.arange(640), np.arange(240))[patch][2:-2, 8:-8]
    rays = rays.reshape(-1, 3)
    on_road = rays * (result.road.plane.camera_height_m / -(rays @ result.road.up))[:, None]
    blind_rad, blind_m = polar(transformed(on_road, seen.base_from_rectified)[:, :2])

    def behind(angles_rad, ranges_m):
        same_ray = np.abs(angles_rad[:, None] - blind_rad[::5]) < 0.002
        return (same_ray & (ranges_m[:, None] > blind_m[::5] + 0.3)).any(axis=1)

    grid = seen.occupancy
    scan = seen.scan
    beams_rad = scan.first_rad + scan.step_rad * np.arange(len(scan.ranges_m))
    assert len(clouds.free_space()) > 100
    assert not behind(*polar(from_above(clouds.free_space(), seen))).any()
    assert not behind(*polar(cells_m((grid >= 0) & (grid < OCCUPIED)))).any()
    assert not behind(beams_rad, scan.ranges_m).any()
    assert behind(beams_rad, np.full(len(beams_rad), np.inf)).any()


@pytest.mark.parametrize("seed", range(15))
def test_the_cloud_the_scan_and_the_grid_hold_the_same_obstacles(seed):
    place = PlanarPose(1.5, 0.3, 20) if seed % 2 else None
    _, result = scene(seed, sigma=0.002, place=place)
    clouds = Clouds(result)
    seen = TopDownView(result, clouds)
    obstacles_m = from_above(clouds.obstacles(), seen)
    obstacles_m = obstacles_m[np.hypot(*obstacles_m.T) < 35]
    assert len(obstacles_m) > 20

    scan = seen.scan
    angles_rad, ranges_m = polar(obstacles_m)
    beams = np.rint((angles_rad - scan.first_rad) / scan.step_rad).astype(int)
    assert np.mean(scan.ranges_m[beams] < 1.06 * ranges_m) > 0.995
    assert cKDTree(obstacles_m).query(scan.points_m())[0].max() < 0.5
    occupied_m = cells_m(seen.occupancy >= OCCUPIED)
    assert cKDTree(occupied_m).query(obstacles_m)[0].max() < 0.7
    assert cKDTree(obstacles_m).query(from_above(clouds.free_space(), seen))[0].min() > 0.03


def test_a_roof_that_is_taken_for_road_is_an_obstacle_in_all_three():
    result = result_of(camera=replace(LEVEL, height_m=2.5))
    roof = np.s_[180:, 260:380]
    result.maps.depth[roof] *= (2.5 - 1.4) / 2.5
    clouds = Clouds(result)
    seen = TopDownView(result, clouds)
    assert clouds.obstacles()["z"].min() < 3.5
    assert np.nanmin(seen.scan.ranges_m) < 3.5
    assert np.hypot(*cells_m(seen.occupancy >= OCCUPIED).T).min() < 3.5
    assert np.abs(clouds.free_space()["x"] / clouds.free_space()["z"]).min() > 0.14


def test_road_beyond_a_verge_is_not_free():
    result = result_of()
    result.maps.classes[170:180] = classes.ROADSIDE
    assert 6 < Clouds(result).free_space()["z"].max() < 1.5 * 400 / 80
