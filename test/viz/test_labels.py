"""Labels on crowds of random boxes."""

from itertools import combinations

import numpy as np
import pytest

from uq_perception.geometry.box import Box
from uq_perception.viz.labels import MAX_LABELS, Label, draw_labels, place_labels

SIZE = (930, 280)
WORDINGS = (("unknown 17 m (15-19)", "collision in 2.4 s"), ("vehicle 17 m (15-19)",), ("17 m",))
RGB = (255, 0, 0)


def crowd(seed):
    """Up to 40 boxes, heaped about one point, which may be at the picture's edge."""
    rng = np.random.default_rng(seed)
    middle = rng.uniform(0, SIZE)
    spread_px = rng.choice([5, 50, 300])
    labels = []
    for _ in range(rng.integers(1, 40)):
        box = Box.around(*rng.normal(middle, spread_px), *np.exp(rng.uniform(1, 5.5, 2)))
        edges = np.rint(box).clip(0, np.subtract(SIZE * 2, 1)).tolist()
        labels.append(Label(Box(*edges), WORDINGS[rng.integers(3) :], RGB))
    return labels


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)])
def test_labels_touch_their_objects_stay_in_the_picture_and_never_pile_up(seeds):
    for labels in map(crowd, seeds):
        placed = place_labels(labels, SIZE)
        assert 1 <= len(placed) <= MAX_LABELS
        assert (placed[0].label, placed[0].lines) == (labels[0], labels[0].wordings[0])
        for label, _, plate in placed:
            assert plate.within(Box(0, 0, *SIZE)) == plate
            assert plate.within(label.box.widened(1))
        for first, later in combinations(placed, 2):
            assert not later.plate.within(first.plate)
            assert not later.plate.within(first.label.box)


def test_objects_that_stand_apart_all_get_their_full_label():
    labels = [Label(Box(x, 100, x + 60, 150), WORDINGS, RGB) for x in (0, 300, 600, 869)]
    assert [one.lines for one in place_labels(labels, SIZE)] == [WORDINGS[0]] * 4


@pytest.mark.parametrize("lines", WORDINGS)
def test_the_text_stays_on_its_plate(lines):
    label = Label(Box(400, 100, 401, 101), (lines,), RGB)
    picture = np.full((SIZE[1], SIZE[0], 3), 255, np.uint8)
    draw_labels(picture, [label])
    left, top, right, bottom = map(int, place_labels([label], SIZE)[0].plate)
    assert picture[top:bottom, left:right, 0].min() < 100
    picture[top:bottom, left:right] = picture[95:107, 395:407] = 255
    assert picture.min() == 255
