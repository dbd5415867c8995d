"""Synthetic frames, in every form that a camera driver may send."""

import gzip
import re
import struct

import cv2
import numpy as np

from uq_perception import Camera

CAMERA = Camera(200.0, 200.0, 159.5, 47.5)
BAYER = ("rggb", "bggr", "gbrg", "grbg")
ENCODINGS = (
    *("rgb8", "bgr8", "rgba8", "bgra8", "rgb16", "bgr16", "yuv422", "yuv422_yuy2", "uyvy", "yuyv"),
    *(f"bayer_{pattern}{bits}" for pattern in BAYER for bits in (8, 16)),
)


def scene(seed=0, width=320, height=96):
    """Smooth colour, so that lossy encodings stay close to it."""
    coarse = np.random.default_rng(seed).integers(40, 200, (4, 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height))


def encode(rgb, encoding):
    """The pixel array of an Image, written from the definitions in image_encodings.hpp."""
    if encoding.endswith("16"):
        return encode(rgb, encoding[:-2] + "8").astype(np.uint16) * 256 + 128
    if encoding == "mono8":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if encoding.startswith("bayer"):
        mosaic = np.zeros(rgb.shape[:2], np.uint8)
        for place, colour in enumerate(encoding[6:10]):
            cell = np.s_[place // 2 :: 2, place % 2 :: 2]
            mosaic[cell] = rgb[cell][..., "rgb".index(colour)]
        return mosaic
    if encoding.startswith(("yu", "uy")):
        bt601 = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
        y, u, v = np.moveaxis(rgb / 255 @ np.transpose(bt601) + (16, 128, 128), 2, 0)
        chroma = np.where(np.arange(rgb.shape[1]) % 2, v, u)
        planes = (chroma, y) if encoding in ("yuv422", "uyvy") else (y, chroma)
        return np.dstack(planes).round().astype(np.uint8)
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    return opaque[..., ["rgba".index(letter) for letter in encoding[:-1]]]


def image_fields(rgb, encoding="rgb8", padding=0, big_endian=False):
    pixels = encode(rgb, encoding)
    pixels = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return {
        "height": rgb.shape[0],
        "width": rgb.shape[1],
        "encoding": encoding,
        "is_bigendian": int(big_endian),
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }


def distorted(rgb, pinhole, lens):
    """What `lens` would see of the scene that `pinhole` shows, by the published lens equations."""
    u, v = np.meshgrid(np.arange(rgb.shape[1]), np.arange(rgb.shape[0]))
    seen = np.stack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy])
    ray = seen.copy()
    for _ in range(40):
        ray = (ray + 0.8 * (seen - _bend(ray, lens))).clip(-3, 3)
    x, y = (pinhole.fx * ray[0] + pinhole.cx, pinhole.fy * ray[1] + pinhole.cy)
    return cv2.remap(
        rgb, np.float32(x), np.float32(y), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )


def _bend(ray, lens):
    r2 = (ray**2).sum(axis=0) + 1e-12
    if lens.distortion_model == "equidistant":
        angle = np.arctan(np.sqrt(r2))
        return ray * angle * np.polyval([*lens.distortion[::-1], 1], angle**2) / np.sqrt(r2)
    k1, k2, p1, p2, k3, k4, k5, k6 = (*lens.distortion, 0, 0, 0, 0)[:8]
    x, y = ray
    radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    skew = [2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y]
    return ray * radial + skew


LENSES = {
    "plumb_bob": (-0.25, 0.08, 0.001, -0.002, 0.0),
    "rational_polynomial": (0.33, -0.07, 0.0, 0.0, -0.003, 0.73, -0.04, -0.02),
    "equidistant": (-0.04, -0.004, 0.004, -0.002),
}

# The tiny model reads this frame as a level road 1.65 m down, from 15 m to 7 m away.
ROAD_CAMERA = Camera(374 * 96 / 196, 374 * 96 / 196, 159.5, 47.5)
_TINT = np.log(0.165 * ROAD_CAMERA.fy / np.clip(np.arange(96) - 47.5, 15, None))[:, None, None]
ROAD = np.uint8(
    (np.array([115, 100, 115]) + 127.5 * _TINT * [1, 0, -1]).round().repeat(320, axis=1)
)


def assert_alike(ours, theirs, tolerance):
    assert (ours.sky != theirs.sky).mean() < tolerance
    both = ~ours.sky & ~theirs.sky
    for name in ("depth", "uncertainty"):
        np.testing.assert_allclose(
            getattr(ours, name)[both], getattr(theirs, name)[both], tolerance
        )
    for name in ("epistemic", "anomaly_score", "novelty"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=tolerance)


def stamped(message):
    """The part of a message that has its header."""
    return message.markers[0] if hasattr(message, "markers") else message


def zstd_payload(rgb, encoding="rgb8", compress=gzip.compress):
    """What image_transport's zstd plug-in sends. Its first version used gzip."""
    fields = image_fields(rgb, encoding)
    layout = struct.pack("<IIBII", *rgb.shape[:2], 0, fields["step"], len(encoding))
    return layout + encoding.encode() + compress(fields["data"])


def compressed_depth(depth_m, encoding, rvl=False):
    """What its compressedDepth plug-in sends, with the default limit of 10 m."""
    a, values = 100 * 101, 1000 * depth_m
    if encoding == "32FC1":
        values = np.where(depth_m > 0, a / depth_m.clip(0.1) + 1 - a / 10, 0)
    values = values.round().astype(np.uint16)
    body = _rvl(values) if rvl else cv2.imencode(".png", values)[1].tobytes()
    return struct.pack("<iff", 0, a, 1 - a / 10) + body


def _rvl(values):
    """From Wilson, Fast Lossless Depth Image Compression (2017)."""
    numbers, last, nibbles = [], 0, ""
    flat = values.ravel().tolist()
    for run in re.finditer("(0*)(1*)", "".join("01"[value > 0] for value in flat)):
        numbers += [len(run[1]), len(run[2])] * bool(run[0])
        for value in flat[slice(*run.span(2))]:
            numbers.append(2 * abs(value - last) - (value < last))
            last = value
    for number in numbers:
        digits = [int(digit) for digit in reversed(f"{number:o}")]
        nibbles += "".join(f"{digit + 8:x}" for digit in digits[:-1]) + str(digits[-1])
    words = np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4")
    return struct.pack("<II", *values.shape[::-1]) + words.astype("<u4").tobytes()
