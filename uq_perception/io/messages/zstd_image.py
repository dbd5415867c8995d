"""image_transport's zstd: an Image's layout, then its bytes, which despite the name may be gzip."""

import struct
import sys
import zlib
from typing import NamedTuple

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
LAYOUT = struct.Struct("<IIBII")  # height, width, is_bigendian, step, the encoding's length
MAX_BYTES_A_PIXEL = 8
MAX_PADDING_BYTES = 4096
MAX_ENCODING_LENGTH = 64
GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

__all__ = ["ZSTD_MAGIC", "RawImage", "unpacked", "zstd", "zstd_layout"]


class RawImage(NamedTuple):
    """An Image without its header."""

    height: int
    width: int
    is_bigendian: int
    step: int
    encoding: str
    data: bytes


def zstd_layout(payload: bytes) -> RawImage:
    """Returns the image with its `data` still compressed."""
    if len(payload) < LAYOUT.size:
        raise PerceptionError("the zstd image is truncated")
    height, width, is_bigendian, step, length = LAYOUT.unpack_from(payload)
    check_frame_size(width, height)
    if step > width * MAX_BYTES_A_PIXEL + MAX_PADDING_BYTES or length > MAX_ENCODING_LENGTH:
        raise PerceptionError("the zstd image does not start with an image's layout")
    end = LAYOUT.size + length
    encoding = payload[LAYOUT.size : end].decode("ascii", "replace")
    return RawImage(height, width, is_bigendian, step, encoding, payload[end:])


def unpacked(payload: bytes) -> RawImage:
    image = zstd_layout(payload)
    planes = 3 if image.encoding.lower().startswith("nv") else 1
    is_zstd = image.data.startswith(ZSTD_MAGIC)
    stream = zstd.ZstdDecompressor() if is_zstd else zlib.decompressobj(GZIP_OR_ZLIB)
    try:
        data = stream.decompress(image.data, planes * image.height * image.step + 1)
    except (zstd.ZstdError, zlib.error) as error:
        raise PerceptionError(f"the zstd image is undecodable: {error}") from None
    return image._replace(data=data)
