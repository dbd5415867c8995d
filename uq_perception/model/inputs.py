"""Preprocessing: the inputs that a model's graph takes for a frame."""

import math

import numpy as np

from uq_perception.geometry.camera import Camera, Size, horizon_row, mount_of, mounted, resized
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.geometry.levelling import levelling
from uq_perception.geometry.mount import Mount
from uq_perception.model import graph
from uq_perception.model.graph import Tensors
from uq_perception.model.manifest import Manifest


def network_mount(manifest: Manifest, given: Mount) -> Mount:
    """Returns the mount that the network is told, and that a frame is levelled by.

    A fitted model's scale and intervals hold for frames that are levelled as its own were.
    So an angle that `fit` was not told is left alone, and one that it was told is the default.
    """
    if not manifest.fitted:
        return given
    own = manifest.mount
    mount = given.with_defaults(own)
    if own.pitch_deg is not None:
        return mount
    return Mount(mount.height_m, None, None if own.roll_deg is None else mount.roll_deg)


def network_log_factor(manifest: Manifest, camera: Camera) -> float:
    """Returns the log of metres over canonical depth, for an image at network size."""
    if (scale := manifest.depth_scale) is None:
        return graph.log_metres_factor(camera, manifest.focal_px, manifest.height_m)
    if manifest.depth_net_relative and camera.height_m and manifest.mount.height_m:
        scale *= camera.height_m / manifest.mount.height_m
    return math.log(camera.fy / manifest.focal_px * scale)


def network_size(manifest: Manifest, camera: Camera, frame: Size) -> Size:
    """Returns the input size that the network takes an upright frame at."""
    sizes = manifest.input_sizes
    levelled = manifest.reads_the_scene or camera.pitch_deg is not None
    return graph.input_size(sizes, frame, camera, manifest.focal_px, levelled=levelled)


def size_for_mounted(manifest: Manifest, camera: Camera, frame: Size) -> Size:
    """Returns the input size that a pinhole camera's frames take, once they are levelled."""
    level = levelling(mounted(camera, network_mount(manifest, mount_of(camera))), frame)
    return network_size(manifest, level.upright, level.upright_size)


def graph_inputs(
    manifest: Manifest, rgb: np.ndarray, camera: Camera, size: Size | None = None
) -> Tensors:
    """Returns the graph's inputs for an upright pinhole frame of H x W x 3."""
    size = size or network_size(manifest, camera, image_size(rgb))
    small = resized(camera, image_size(rgb), size)
    log_factor = network_log_factor(manifest, small)
    camera_row = [small.cx, horizon_row(small), log_factor, camera.pitch_deg is None]
    return inputs_at(manifest, size, rgb, camera_row, camera)


def inputs_at(
    manifest: Manifest, size: Size, rgb: np.ndarray, camera_row: list[float], camera: Camera
) -> Tensors:
    """Returns the inputs at one size, of a frame whose own intrinsics are `camera`."""
    inputs: Tensors = {
        "image": resize_image(rgb, size)[None],
        "camera": np.array([camera_row[: manifest.camera_length]], np.float32),
    }
    if net_size := manifest.depth_net_size:
        inputs[graph.NET_IMAGE] = resize_image(rgb, net_size)[None]
        if manifest.depth_net_takes_camera:
            its = resized(camera, image_size(rgb), net_size)
            inputs[graph.NET_CAMERA] = np.array([[its.fx, its.fy, its.cx, its.cy]], np.float32)
    return inputs
