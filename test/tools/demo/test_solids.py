import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from uq_perception.tools.demo.solids import noise

REACH = 40  # cells on each side of zero


@pytest.mark.parametrize("size_m", [0.07, 1.0, 4.5])
def test_noise_is_trilinear_between_its_lattice_points_on_both_sides_of_zero(size_m):
    corners = np.indices((2 * REACH + 1,) * 3) - float(REACH)
    lattice = noise(corners, 1.0)
    assert lattice.std() == pytest.approx(1, abs=0.1)
    cells = np.random.default_rng(0).uniform(-REACH, REACH, (3, 2000))
    expected = map_coordinates(lattice, cells + REACH, order=1)
    np.testing.assert_allclose(noise(cells * size_m, size_m), expected, atol=1e-5)
