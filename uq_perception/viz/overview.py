"""One frame of the demo's video: the planner's view over the maps, with one legend."""

import numpy as np

from uq_perception.core.maps import Maps
from uq_perception.geometry.images import resize_image
from uq_perception.viz import preview, style

WIDTH_PX = style.PANEL_WIDTH_PX // 3


def overview(planner_panel: np.ndarray, rgb: np.ndarray, maps: Maps) -> np.ndarray:
    """Returns a uint8 RGB panel, from a `planner_view`, its picture and its maps."""
    size = preview.tile_size(rgb, WIDTH_PX)
    tiles = [
        preview.depth_tile(preview.depth_colours(maps, size)),
        preview.uncertainty_tile(maps, size),
        preview.masks_tile(maps, resize_image(rgb, size)),
    ]
    row = style.filled(style.PANEL_WIDTH_PX, len(tiles[0]))
    row[:, : 3 * WIDTH_PX] = np.hstack(tiles)
    return np.vstack([planner_panel[: -style.STRIP_PX], row, planner_panel[-style.STRIP_PX :]])
