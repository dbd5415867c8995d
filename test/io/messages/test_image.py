"""Images in the forms that the node's own tests do not send."""

import io
import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from support.frames import image_fields, scene, zstd_payload
from uq_perception import PerceptionError
from uq_perception.io.messages.image import image_rgb
from uq_perception.io.messages.picture import decode_map
from uq_perception.io.messages.zstd_image import zstd


def decoded(**fields):
    return image_rgb(SimpleNamespace(**fields))


@pytest.mark.parametrize(
    ("label", "twin"),
    [("8UC1", "mono8"), ("8UC3", "bgr8"), ("8UC4", "bgra8"), ("16UC3", "bgr16"), ("RGB8", "rgb8")],
)
def test_a_generic_label_is_in_opencvs_order(label, twin):
    fields = image_fields(scene(), twin, padding=4)
    np.testing.assert_array_equal(decoded(**fields | {"encoding": label}), decoded(**fields))


@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
@pytest.mark.parametrize("chroma_counts_in", ["nothing", "padded rows", "height", "step"])
def test_semi_planar_yuv(encoding, chroma_counts_in):
    bt601 = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
    yuv = np.uint8((scene() / 255 @ np.transpose(bt601) + (16, 128, 128)).round())
    chroma = yuv[..., 1:] if encoding == "nv24" else cv2.resize(yuv[..., 1:], (160, 48))
    chroma = chroma[..., ::-1] if encoding == "nv21" else chroma
    padding = 32 * (chroma_counts_in == "padded rows")
    planes = [plane.reshape(len(plane), -1) for plane in (yuv[..., 0], chroma)]
    data = b"".join(np.pad(p, ((0, 0), (0, padding * len(p[0]) // 320))).tobytes() for p in planes)
    layout = {"height": 96, "width": 320, "step": 320 + padding, "is_bigendian": 0}
    layout |= {"height": {"height": len(data) // 320}, "step": {"step": len(data) // 96}}.get(
        chroma_counts_in, {}
    )
    rgb = decoded(encoding=encoding, data=data, **layout)
    assert np.abs(rgb - scene().astype(int)).mean() < 2


@pytest.mark.parametrize("compress", [zstd.compress, zlib.compress])
@pytest.mark.parametrize("encoding", ["bgr8", "rgb16"])
def test_the_zstd_transport_is_lossless(compress, encoding):
    payload = zstd_payload(scene(), encoding, compress)
    np.testing.assert_array_equal(decoded(format="zstd", data=payload), scene())
    with pytest.raises(PerceptionError, match="truncated"):
        decoded(format="zstd", data=payload[:999])


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8"])
def test_image_transports_tiff_keeps_red_and_blue(encoding):
    data = cv2.imencode(".tiff", scene() if encoding == "rgb8" else scene()[..., ::-1])[1]
    rgb = decoded(format=f"{encoding}; tiff compressed ", data=data)
    np.testing.assert_array_equal(rgb, scene())


def test_a_float_tiff_is_refused():
    with pytest.raises(PerceptionError, match="32-bit"):
        decoded(format="tiff", data=cv2.imencode(".tiff", np.ones((96, 320), np.float32))[1])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 20000])
def test_a_huge_png_is_refused_by_its_header(side):
    Image.new("I;16", (8, 8)).save(file := io.BytesIO(), "png")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(PerceptionError, match=r"limit|8192"):
        decode_map(bytes(data), np.uint16)
