"""Decodes the bytes of a picture file, such as a JPEG or a PNG.

Pillow gives the size before it decodes, and refuses a truncated JPEG that OpenCV pads out.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    if not data:
        raise PerceptionError("the image is empty")
    try:
        picture = Image.open(io.BytesIO(data))
        check_frame_size(*picture.size)
        if picture.mode == "F" or (picture.mode == "I" and picture.format == "TIFF"):
            raise PerceptionError("the image has 32-bit or signed pixels; save it in 8 or 16 bits")
        yield picture
    except PerceptionError:
        raise
    except Image.DecompressionBombError:
        raise PerceptionError("the image is over the size limit") from None
    except Image.UnidentifiedImageError:
        raise PerceptionError("the image is undecodable: it is no known picture format") from None
    except Exception as error:  # each of Pillow's readers has its own
        raise PerceptionError(f"the image is undecodable: {error}") from None


def decode_picture(data: bytes, *, upright: bool = False) -> np.ndarray:
    """Returns uint8 H x W x 3. `upright` applies the EXIF rotation."""
    with _opened(data) as stored:
        picture = ImageOps.exif_transpose(stored) if upright else stored
        if picture.mode.startswith("I"):
            return np.dstack([(np.array(picture) >> 8).astype(np.uint8)] * 3)
        return np.array(picture.convert("RGB"))


def decode_rgba(data: bytes) -> np.ndarray:
    """Returns uint8 H x W x 4."""
    with _opened(data) as picture:
        return np.array(picture.convert("RGBA"))


def decode_map(data: bytes, dtype: type) -> np.ndarray:
    """Returns the H x W values of a one-channel picture, which must be of this type."""
    with _opened(data) as picture:
        deep = picture.mode.startswith("I")
        if not (deep if dtype is np.uint16 else picture.mode in ("1", "L", "P")):
            raise PerceptionError(f"it must be a one-channel {np.dtype(dtype).name} image")
        return np.array(picture.convert("L") if picture.mode == "1" else picture).astype(dtype)
