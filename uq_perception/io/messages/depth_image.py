"""Depth images (REP 118), raw or through any of image_transport's lossless plug-ins."""

import struct
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size
from uq_perception.io.messages.image import encoding_of, image_array, is_zstd
from uq_perception.io.messages.picture import decode_map
from uq_perception.io.messages.zstd_image import unpacked

DEPTH_UNITS_M = {"32FC1": 1.0, "16UC1": 0.001}
QUANTISATION = struct.Struct("<4xff")  # compressedDepth's A and B, where depth = A / (value - B)
RVL_SIZE = struct.Struct("<II")
MAX_RVL_NIBBLES = 9  # of one number, at three bits each


def image_depth_m(message: Any) -> np.ndarray:
    """Returns float32 H x W metres; 0 where the image has no finite value."""
    if (encoding := encoding_of(message)) not in DEPTH_UNITS_M:
        raise PerceptionError(f"depth must be 32FC1 or 16UC1, not {encoding!r:.40}")
    if not hasattr(message, "format"):
        values = image_array(message)
    elif is_zstd(message):
        values = image_array(unpacked(bytes(message.data)))
    elif "compressedDepth" in message.format:
        values = _compressed_depth(bytes(message.data), encoding, rvl="rvl" in message.format)
    else:
        values = decode_map(bytes(message.data), np.uint16)
    return np.nan_to_num(values * np.float32(DEPTH_UNITS_M[encoding]), posinf=0).clip(min=0)


def in_millimetres(depth_m: np.ndarray) -> np.ndarray:
    """Returns uint16 depth: 0 for sky, no answer, and all that is past 65.535 m."""
    depth_mm = np.rint(depth_m / DEPTH_UNITS_M["16UC1"])
    return np.where(depth_mm < 2**16, depth_mm, 0).astype(np.uint16)


def _compressed_depth(data: bytes, encoding: str, *, rvl: bool) -> np.ndarray:
    body = data[QUANTISATION.size :]
    if len(body) < RVL_SIZE.size:
        raise PerceptionError("the depth image is truncated")
    values = _decode_rvl(body) if rvl else decode_map(body, np.uint16)
    if encoding == "16UC1":
        return values
    a, b = np.array(QUANTISATION.unpack_from(data), np.float32)
    with np.errstate(all="ignore"):
        return np.where(values > 0, a / (values.astype(np.float32) - b), np.float32(0))


def _decode_rvl(body: bytes) -> np.ndarray:
    """Decodes Wilson's RVL: a count of zeros, a count of values and their steps, over and over."""
    width, height = RVL_SIZE.unpack_from(body)
    check_frame_size(width, height)
    numbers = _rvl_numbers(body[RVL_SIZE.size :])
    is_step = np.zeros(len(numbers), bool)
    measured = np.zeros(width * height, bool)
    read = pixel = 0
    while pixel < len(measured):
        zeros, count = numbers[read : read + 2].tolist() if read + 2 <= len(numbers) else (0, 0)
        read += 2 + count
        pixel += zeros + count
        if not zeros + count or read > len(numbers) or pixel > len(measured):
            raise PerceptionError("the RVL depth image is damaged")
        is_step[read - count : read] = measured[pixel - count : pixel] = True
    zigzag = numbers[is_step]
    values = np.zeros(width * height, np.uint16)
    values[measured] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return values.reshape(height, width)


def _rvl_numbers(data: bytes) -> np.ndarray:
    """Reads numbers of three bits a nibble, lowest first. A set fourth bit says that more come."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).byteswap().view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    numbers = np.zeros(len(ends), np.int64)
    for back in range(min(lengths.max(initial=0), MAX_RVL_NIBBLES)):
        longer = lengths > back
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers
