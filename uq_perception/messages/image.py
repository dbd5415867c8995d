"""sensor_msgs Image and CompressedImage, from rclpy or from a bag, to arrays and back."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from rosbags.image.image import ENCODINGMAP, convert_color, to_cvtype

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size

COLOUR_ENCODINGS = {name for name in ENCODINGMAP if not name.startswith("nv")}
DEPTH_UNITS_M = {"32FC1": 1.0, "16UC1": 0.001}  # REP 118


def image_array(message: Any) -> np.ndarray:
    """Returns an Image's pixels as H x W or H x W x C, unpadded and in native byte order."""
    height, width, step = message.height, message.width, message.step
    check_frame_size(width, height)
    _, _, name, channels = to_cvtype(message.encoding)
    dtype = np.dtype(name).newbyteorder(">" if message.is_bigendian else "<")
    row_bytes, data = width * channels * dtype.itemsize, np.frombuffer(message.data, np.uint8)
    if step < row_bytes:
        raise PerceptionError(f"the image's step is {step}, but a row takes {row_bytes} bytes")
    if data.size < height * step:
        raise PerceptionError(f"the image is truncated: {data.size} of {height * step} bytes")
    rows = np.ascontiguousarray(data[: height * step].reshape(height, step)[:, :row_bytes])
    pixels = rows.view(dtype).astype(name, copy=False)
    return pixels.reshape(height, width, channels) if channels > 1 else pixels


def _to_rgb(pixels: np.ndarray, encoding: str) -> np.ndarray:
    if pixels.dtype != np.uint8:
        pixels, encoding = (pixels >> 8).astype(np.uint8), encoding.replace("16", "8")
    if pixels.shape[2:] == (2,) and pixels.shape[1] % 2:
        raise PerceptionError(f"a {encoding} image must have an even width")
    return np.asarray(convert_color(pixels, encoding, "rgb8"))


def decode_picture(data: bytes, *, upright: bool = False) -> np.ndarray:
    """Decodes an image file's bytes to uint8 H x W x 3. `upright` applies its EXIF rotation.

    Pillow gives the size before it decodes, and refuses a truncated JPEG that OpenCV pads out.
    """
    if not data:
        raise PerceptionError("the image is empty")
    try:
        picture: Image.Image = Image.open(io.BytesIO(data))
        check_frame_size(*picture.size)
        if upright:
            picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith("I"):
            return _to_rgb(np.array(picture), "mono16")
        return np.array(picture.convert("RGB"))
    except Image.DecompressionBombError:
        raise PerceptionError("the image is over the size limit") from None
    except Image.UnidentifiedImageError:
        raise PerceptionError("the image is undecodable: it is no known picture format") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise PerceptionError(f"the image is undecodable: {error}") from None


def image_rgb(message: Any) -> np.ndarray:
    """Decodes a camera's Image or CompressedImage to uint8 H x W x 3."""
    if hasattr(message, "format"):
        # image_transport writes "bayer_rggb8; png compressed " or "rgb8; jpeg compressed bgr8".
        original, _, stored = message.format.partition(";")
        rgb = decode_picture(bytes(message.data))
        if original.startswith("bayer") and original in COLOUR_ENCODINGS and "bgr" not in stored:
            return _to_rgb(rgb[..., 0].copy(), original.replace("16", "8"))
        return rgb[..., ::-1].copy() if "compressed rgb" in stored else rgb
    check_frame_size(message.width, message.height)
    if message.encoding not in COLOUR_ENCODINGS:
        raise PerceptionError(f"the image encoding {message.encoding!r} is not supported")
    return _to_rgb(image_array(message), message.encoding)


def image_depth_m(message: Any) -> np.ndarray:
    """Returns float32 H x W metres from a depth Image; 0 where it has no finite value."""
    if message.encoding not in DEPTH_UNITS_M:
        raise PerceptionError(f"depth must be 32FC1 or 16UC1, not {message.encoding!r}")
    depth_m = image_array(message) * np.float32(DEPTH_UNITS_M[message.encoding])
    return np.nan_to_num(depth_m, posinf=0).clip(min=0)


def in_millimetres(depth_m: np.ndarray) -> np.ndarray:
    """Returns uint16 depth as in REP 118: 0 for sky, no answer, and all that is past 65.535 m."""
    depth_mm = np.rint(depth_m / DEPTH_UNITS_M["16UC1"])
    return np.where(depth_mm < 2**16, depth_mm, 0).astype(np.uint16)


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
