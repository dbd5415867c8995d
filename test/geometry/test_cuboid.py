import math

import numpy as np
import pytest

from uq_perception.geometry.cuboid import Cuboid


def cuboids():
    rng = np.random.default_rng(0)
    for _ in range(100):
        centre_m = rng.uniform((-15, 0, 8), (15, 2, 60))
        yield Cuboid(tuple(centre_m), tuple(rng.uniform(0.4, 5, 3)), rng.uniform(-4, 4))


def test_a_car_ahead_is_ranged_at_its_tail():
    car = Cuboid((0, 0, 20), (4, 1.5, 1.8), -math.pi / 2)
    assert (car.face_m[2], car.nearest_m) == pytest.approx((18, 18))
    assert car.depth_m(np.array([[0, 0, 1.0], [0.06, 0, 1]])) == pytest.approx([18, 0])


def test_the_ray_to_the_centre_enters_at_the_range_and_no_corner_is_nearer_than_the_nearest():
    signs = np.array(np.meshgrid(*[[-0.5, 0.5]] * 3)).reshape(3, -1).T
    for cuboid in cuboids():
        ray = np.divide(cuboid.centre_m, cuboid.centre_m[2])
        assert cuboid.depth_m(ray[None]) == pytest.approx([cuboid.face_m[2]])
        corners_m = cuboid.centre_m + (signs * cuboid.size_m) @ cuboid.axes
        assert cuboid.nearest_m == pytest.approx(corners_m[:, 2].min())


def test_a_mirror_keeps_the_range_and_turns_the_heading_round():
    for cuboid in cuboids():
        mirrored = cuboid.mirrored()
        assert mirrored.face_m == pytest.approx(cuboid.face_m * (-1, 1, 1))
        assert mirrored.axes[0] == pytest.approx(cuboid.axes[0] * (-1, 1, 1))
