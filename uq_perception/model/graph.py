"""The contract of the network graph, shared by training, export and every backend.

Inputs:
    image   uint8 1 x H x W x 3, RGB, at one of the manifest's input sizes.
    camera  float32 1 x 3: cx and the horizon's row in pixels of `image`, and the log of the
            factor that turns canonical depth into metres. From architecture 2 on it is 1 x 4:
            the last is 1 if the pitch is unknown, and the network then finds the horizon itself.
    net_image  only with a third-party depth net: the frame again, at that net's own size.
    net_camera  only where that net needs it: float32 1 x 4 fx, fy, cx and cy of `net_image`.

Outputs are float32 1 x 1 x h x w maps, each on its own grid over the whole image, or vectors:
    log_depth      log metres
    log_scale      log of the scale of the error in log depth, before calibration
    epistemic      0-1
    sky_logit      positive for sky
    anomaly_score  higher is less like the training data
    novelty        1 x 2: the frame's distance from all training frames, and from those with depth

From architecture 2 on there are also:
    class_id           the likeliest of `core.classes`, sky aside
    class_probability  that this is right or, where it is sky, that it is sky
    soil_logit         positive where dirt on the lens hides the scene
    orientation        1 x 2: how far the horizon seems to lie below the camera's, in
                       HORIZON_UNIT_PX; and the probability that the frame is not the right way up

With an object head, which architecture 3 has unless it was trained without boxes, there is also:
    objects  1 x 16 x h x w: each cell's vote for a vehicle or a person, as `instances.Channel` says

With a third-party net that gives relative depth there is also:
    agreement  1 x 1: the share of the view under the horizon in which that depth, once it is
               scaled and shifted, is near our own decoder's

Where the manifest names it, the last output is:
    features  1 x C x h x w: the encoder's last layer, as a unit vector for each patch

From revision 3 on, and with no third-party net, every leading 1 may be any number of frames.

A manifest may name further float32 outputs. Every backend hands those back as the graph gave them.
"""

import math
from collections.abc import Sequence

import numpy as np

from uq_perception.geometry.camera import Camera, Size

REVISION = 3  # raise when the same weights would export to another graph
INPUTS = ("image", "camera")
OUTPUTS = ("log_depth", "log_scale", "epistemic", "sky_logit", "anomaly_score", "novelty")
SCENE_OUTPUTS = ("class_id", "class_probability", "soil_logit", "orientation")
OBJECTS = "objects"
AGREEMENT = "agreement"
MIN_AGREEMENT = 0.6  # guessed
VECTORS = ("novelty", "orientation", AGREEMENT)
FEATURES = "features"
HORIZON_UNIT_PX = 60.0
# The ends of depth_net.onnx. Its output is float32 1 x 1 x h x w, in metres unless it is relative.
NET_IMAGE = "net_image"
NET_CAMERA = "net_camera"
NET_DEPTH = "net_depth"
PATCH_PX = 14
BEST_ZOOM = 1.1  # over the canonical focal length: the middle of what training shows
ASPECTS = (1.65, 2.2)
ZOOM_BY_ASPECT = (1.45, 1.05)  # training zooms in to make its tall views
STRETCH_WEIGHT = 3.0
LEVELLED_STRETCH_WEIGHT = 0.8

Tensors = dict[str, np.ndarray]


def size_of(inputs: Tensors) -> Size:
    return inputs["image"].shape[2], inputs["image"].shape[1]


def stacked(frames: Sequence[Tensors]) -> Tensors:
    """Joins the inputs of frames of one size into a batch."""
    return {name: np.concatenate([one[name] for one in frames]) for name in frames[0]}


def unstacked(batch: Tensors, count: int) -> list[Tensors]:
    if count == 1:
        return [batch]
    return [{name: values[n : n + 1] for name, values in batch.items()} for n in range(count)]


def stretch(size: Size, frame: Size) -> float:
    """Returns how far resizing `frame` to `size` changes its aspect ratio, as an absolute log."""
    return abs(math.log(size[0] * frame[1] / (size[1] * frame[0])))


def input_size(
    sizes: Sequence[Size], frame: Size, camera: Camera, focal_px: float, *, levelled: bool
) -> Size:
    """Picks the size that best keeps the frame's shape and nears the focal length of training.

    A network that is `levelled`, and so knows the horizon, bears stretching well. The focal length
    then counts for more.
    """
    stretch_weight = STRETCH_WEIGHT
    best_zoom = BEST_ZOOM
    if levelled:
        stretch_weight = LEVELLED_STRETCH_WEIGHT
        best_zoom = float(np.interp(frame[0] / frame[1], ASPECTS, ZOOM_BY_ASPECT))

    def cost(size: Size) -> float:
        zoom = camera.fy * size[1] / frame[1] / focal_px
        return stretch_weight * stretch(size, frame) + abs(math.log(zoom / best_zoom))

    return min(sizes, key=cost)


def log_metres_factor(camera: Camera, focal_px: float, height_m: float) -> float:
    """Returns the log of metres over the depth of a camera of `focal_px` and `height_m`.

    A scene at twice the depth looks the same through twice the focal length, so the net never
    needs to know the focal length. It reads range mostly from where things meet the road, which
    makes depth proportional to the mounting height too, as measured in the image plane.
    """
    drop_m = (camera.height_m or height_m) / math.cos(math.radians(camera.pitch_deg or 0))
    return math.log(camera.fy / focal_px * drop_m / height_m)
