"""sensor_msgs Image and CompressedImage, from rclpy or from a bag, to arrays and back."""

from typing import Any

import cv2
import numpy as np
from rosbags.image.image import ENCODINGMAP, ImageError, convert_color, to_cvtype

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size
from uq_perception.io.messages.picture import decode_picture
from uq_perception.io.messages.zstd_image import unpacked, zstd_layout

SEMI_PLANAR = {  # a plane of luma, then one of chroma pairs
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "nv24": cv2.COLOR_YUV2RGB_NV12,
}
COLOUR_ENCODINGS = {*ENCODINGMAP, *SEMI_PLANAR}
# cv_bridge's labels for a picture that was given no encoding, which is then in OpenCV's order.
GENERIC = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC3": "bgr16", "16UC4": "bgra16"}
MIN_LUMA_SPREAD = 8.0  # levels
UNSUPPORTED = "the image encoding {!r:.40} is not supported"


def is_zstd(message: Any) -> bool:
    return bool(message.format.strip() == "zstd")


def encoding_of(message: Any) -> str:
    """Returns an image's encoding, or a compressed one's before that; "" if it does not say."""
    if not hasattr(message, "format"):
        return str(message.encoding)
    if is_zstd(message):
        return zstd_layout(bytes(message.data)).encoding
    original, separator, _ = message.format.partition(";")
    return str(original).strip() if separator else ""


def image_array(message: Any, encoding: str | None = None) -> np.ndarray:
    """Returns an Image's pixels as H x W or H x W x C, unpadded and in native byte order."""
    encoding = encoding or message.encoding
    height, width = message.height, message.width
    check_frame_size(width, height)
    try:
        _, _, name, channels = to_cvtype(encoding)
    except ImageError:
        raise PerceptionError(UNSUPPORTED.format(encoding)) from None
    dtype = np.dtype(name).newbyteorder(">" if message.is_bigendian else "<")
    data = np.frombuffer(message.data, np.uint8)
    rows = _rows(data, height, message.step, width * channels * dtype.itemsize)
    pixels = rows.view(dtype).astype(name, copy=False)
    return pixels.reshape(height, width, channels) if channels > 1 else pixels


def _rows(data: np.ndarray, count: int, step: int, row_bytes: int) -> np.ndarray:
    if step < row_bytes:
        raise PerceptionError(f"the image's step is {step}, but a row takes {row_bytes} bytes")
    if data.size < count * step:
        raise PerceptionError(f"the image is truncated: {data.size} of {count * step} bytes")
    return np.ascontiguousarray(data[: count * step].reshape(count, step)[:, :row_bytes])


def _to_rgb(pixels: np.ndarray, encoding: str) -> np.ndarray:
    if pixels.dtype != np.uint8:
        pixels = (pixels >> 8).astype(np.uint8)
        encoding = encoding.replace("16", "8")
    if pixels.shape[2:] == (2,) and pixels.shape[1] % 2:
        raise PerceptionError(f"a {encoding} image must have an even width")
    if pixels.shape[2:] == (2,):
        _check_byte_order(pixels, encoding)
    return np.asarray(convert_color(pixels, encoding, "rgb8"))


def _check_byte_order(pixels: np.ndarray, encoding: str) -> None:
    """Refuses YUV 4:2:2 whose two chromas vary alike and widely, as neighbouring lumas do."""
    is_yuyv = "yuy" in encoding
    groups = pixels[:: 1 + len(pixels) // 32].reshape(-1, 2, 2)[::3].astype(np.float32)
    luma, chroma = np.moveaxis(groups, 2, 0)[:: 1 if is_yuyv else -1]
    spread = chroma.std(axis=0).min()
    if spread > max(MIN_LUMA_SPREAD, 1.5 * luma.std(axis=0).max(), 2 * np.diff(chroma).std()):
        said, other = ("YUYV", "yuv422") if is_yuyv else ("UYVY", "yuv422_yuy2")
        raise PerceptionError(
            f"the encoding {encoding} means {said}, but luma and chroma are the other way round; "
            f"have the driver send {other}"
        )


def _semi_planar_rgb(message: Any, encoding: str) -> np.ndarray:
    height, width = message.height, message.width
    step = message.step
    data = np.frombuffer(message.data, np.uint8)
    halves = 6 if encoding == "nv24" else 3  # half bytes a pixel
    if data.size == height * step:  # the driver counts the chroma in `step`, or else in `height`
        if 2 * step >= halves * width:
            step = 2 * step // halves
        elif 2 * height % halves == 0:
            height = 2 * height // halves
    if height % 2 or width % 2:
        raise PerceptionError(f"an {encoding} image must have an even width and height")
    planes = _rows(data, height * halves // 2, step, width)
    if encoding == "nv24":
        pairs = _rows(data[height * step :], height, 2 * step, 2 * width).reshape(height, width, 2)
        halved = cv2.resize(pairs, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        planes = np.vstack([planes[:height], halved.reshape(-1, width)])
    return cv2.cvtColor(planes, SEMI_PLANAR[encoding])


def _compressed_rgb(message: Any) -> np.ndarray:
    """Decodes a CompressedImage, whose format is such as "rgb8; jpeg compressed bgr8"."""
    original = encoding_of(message)
    stored = message.format.partition(";")[2].strip()
    rgb = decode_picture(bytes(message.data))
    if original.startswith("bayer") and original in COLOUR_ENCODINGS and "bgr" not in stored:
        return _to_rgb(rgb[..., 0].copy(), original.replace("16", "8"))
    # Its TIFFs are not converted first, so OpenCV has taken their red for blue.
    unconverted = stored == "tiff compressed" and original.startswith("rgb")
    return rgb[..., ::-1].copy() if unconverted or "compressed rgb" in stored else rgb


def image_rgb(message: Any) -> np.ndarray:
    """Decodes a camera's Image, or a CompressedImage that is no video, to uint8 H x W x 3."""
    if hasattr(message, "format"):
        if not is_zstd(message):
            return _compressed_rgb(message)
        message = unpacked(bytes(message.data))
    check_frame_size(message.width, message.height)
    encoding = GENERIC.get(message.encoding, message.encoding.lower())
    if encoding not in COLOUR_ENCODINGS:
        raise PerceptionError(UNSUPPORTED.format(message.encoding))
    if encoding in SEMI_PLANAR:
        return _semi_planar_rgb(message, encoding)
    return _to_rgb(image_array(message, encoding), encoding)


def image_fields(pixels: np.ndarray) -> dict[str, Any]:
    """Returns an Image's fields but its header, for RGB, a mask (as 0 or 255) or a map."""
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) * np.uint8(255)
    encoding = {("<f4", 2): "32FC1", ("<u2", 2): "16UC1", ("|u1", 2): "mono8", ("|u1", 3): "rgb8"}
    return {
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": encoding[pixels.dtype.str, pixels.ndim],
        "is_bigendian": 0,
        "step": pixels[0].nbytes,
        "data": np.ascontiguousarray(pixels).reshape(-1).view(np.uint8),
    }
