"""What the pictures say, on exact scenes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.scenes import Plate, moving, result_of
from uq_perception.core import classes
from uq_perception.core.faults import NO_FAULTS, Fault
from uq_perception.objects.detection import find_objects
from uq_perception.objects.track import Shot
from uq_perception.objects.tracker import ObjectTracker
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import OCCUPIED, UNKNOWN, TopDownView
from uq_perception.viz import style
from uq_perception.viz.birds_eye import grid_picture
from uq_perception.viz.planner_view import object_labels, planner_view

ZOOM = 3
PAGE_FROM_CELL = np.array([[ZOOM, 0, 1.0], [0, ZOOM, 1.0]])


def is_green(picture):
    red, green, blue = np.moveaxis(picture.astype(int), 2, 0)
    return green > np.maximum(red, blue)


def approached(*plates):
    """The last of half a second's frames, from a camera that drives at them at 10 m/s."""
    tracker = ObjectTracker()
    for number in range(6):
        nearer = [plate._replace(ahead_m=plate.ahead_m - number) for plate in plates]
        one = moving(result_of(*nearer), 1 + number / 10, 10.0)
        found = find_objects(one.maps, one.depth.error, None, one.camera)
        shot = Shot(one.view.frame.time_s, one.rgb[..., 0].copy(), one.camera, one.own_motion, True)
        tracks = tracker.update(found, shot)
    return replace(one, tracks=tracks)


@pytest.mark.parametrize("seed", range(5))
def test_only_free_cells_are_drawn_as_road(seed):
    rng = np.random.default_rng(seed)
    patches = rng.choice(np.array([UNKNOWN, 0, 0, 30, 100], np.int8), (10, 10))
    grid = patches.repeat(8, axis=0).repeat(8, axis=1)
    specks = rng.random(grid.shape) < 0.02
    grid[specks] = rng.choice([UNKNOWN, OCCUPIED], specks.sum())
    road = is_green(grid_picture(grid, PAGE_FROM_CELL, (80 * ZOOM,) * 2))
    free = ((grid >= 0) & (grid < OCCUPIED)).repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)
    assert not road[~free].any()
    assert road[free].mean() > 0.8


def test_streaks_of_occupied_beams_are_drawn_as_one_area():
    grid = np.full((80, 80), UNKNOWN, np.int8)
    grid[:, ::4] = 100
    picture = grid_picture(grid, PAGE_FROM_CELL, (80 * ZOOM,) * 2)
    assert (picture[30:-30, 30:-30] == style.OCCUPIED_RGB).all()


def test_only_what_is_in_the_way_has_a_time_to_collision_and_it_comes_first():
    result = approached(Plate(25, 0, 1.2, 1.0, classes.OTHER, True), Plate(17, 4))
    calf, car = (label.wordings[0] for label in object_labels(result, result.size))
    assert calf[0].startswith("unknown 20 m (")
    assert float(calf[1].removeprefix("collision in ")[:-2]) == pytest.approx(2, abs=0.2)
    assert len(car) == 1
    assert car[0].startswith("vehicle 12 m (")


@pytest.mark.parametrize("faults", [NO_FAULTS, Fault.UNFAMILIAR.because("it is a kitchen")])
def test_an_untrusted_frame_has_a_red_title_no_figures_and_no_road(faults):
    result = approached(Plate(17, 4)).with_faults(faults)
    panel = planner_view(result, TopDownView(result, Clouds(result)))
    assert (tuple(panel[0, 0]) == style.ALARM_RGB) == bool(faults)
    assert (object_labels(result, result.size)[0].wordings == (("vehicle",),)) == bool(faults)
    assert is_green(panel[: -style.STRIP_PX]).any() != bool(faults)


@pytest.mark.parametrize("size", [(8, 8), (2000, 8), (8, 2000)])
def test_a_picture_of_any_shape_fits_the_panel(size):
    result = approached(Plate(17, 4))
    ground = TopDownView(result, Clouds(result))
    panel = planner_view(replace(result, size=size), ground)
    assert panel.shape[1] == style.PANEL_WIDTH_PX
    assert 300 < len(panel) < 600


def test_the_legend_fits_its_strip():
    assert cv2.absdiff(style.legend()[:, -20:], style.filled(20, style.STRIP_PX)).max() == 0
