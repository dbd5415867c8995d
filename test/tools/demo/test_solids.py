import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from uq_perception.tools.demo import solids


@pytest.mark.parametrize("size_m", [0.07, 1.0, 4.5])
def test_noise_is_scipys_trilinear_interpolation_on_both_sides_of_zero(size_m):
    points = np.random.default_rng(0).uniform(-200, 200, (3, 2000))
    expected = map_coordinates(solids._NOISE, points / size_m % 32, order=1)
    np.testing.assert_allclose(solids.noise(points, size_m), expected, atol=1e-5)
