from types import SimpleNamespace as Message

import numpy as np
import pytest

from uq_perception import PerceptionError
from uq_perception.io.messages.cloud import cloud_xyz

XYZ = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)


def cloud(kind="<f4", offsets=(0, 4, 8), point_step=12, height=1, padding=0):
    dtype = {
        "names": list("xyz"),
        "formats": [kind] * 3,
        "offsets": offsets,
        "itemsize": point_step,
    }
    points = np.zeros(len(XYZ), dtype)
    points["x"], points["y"], points["z"] = XYZ.T
    rows = np.pad(points.view(np.uint8).reshape(height, -1), ((0, 0), (0, padding)))
    code = {"f4": 7, "f8": 8, "i4": 5}[kind[1:]]
    return Message(
        fields=[
            Message(name=n, offset=o, datatype=code) for n, o in zip("xyz", offsets, strict=True)
        ],
        height=height,
        width=len(XYZ) // height,
        point_step=point_step,
        row_step=rows.shape[1],
        is_bigendian=kind[0] == ">",
        data=bytearray(rows.tobytes()),
    )


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"point_step": 22},  # Velodyne's, whose points are not aligned
        {"point_step": 48, "height": 2},  # Ouster's
        {"offsets": (9, 5, 1), "point_step": 13, "height": 3, "padding": 7},
        {"kind": ">f8", "offsets": (0, 8, 16), "point_step": 24},
    ],
)
def test_every_layout_gives_the_same_points(layout):
    np.testing.assert_array_equal(cloud_xyz(cloud(**layout)), XYZ)


def test_points_with_no_return_are_left_out():
    message = cloud()
    message.data[4:8] = np.float32("nan").tobytes()
    np.testing.assert_array_equal(cloud_xyz(message), XYZ[1:])
    message.width = 0
    assert cloud_xyz(message).shape == (0, 3)


def test_an_unusable_cloud_is_named():
    with pytest.raises(PerceptionError, match="no floating-point field x"):
        cloud_xyz(cloud("<i4"))
    message = cloud()
    del message.data[-1]
    with pytest.raises(PerceptionError, match="truncated"):
        cloud_xyz(message)


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"width": 20_000_000, "point_step": 0, "row_step": 0}, "over the limit"),
        ({"width": 3_000_000, "point_step": 0, "row_step": 0}, "point_step of 0"),
        ({"height": 500_000, "row_step": 1}, "row_step of 1"),
        ({"width": 3_000_000}, "truncated"),
    ],
)
def test_a_cloud_that_claims_more_than_it_holds_is_refused(claim, cause):
    with pytest.raises(PerceptionError, match=cause):
        cloud_xyz(Message(**vars(cloud()) | claim))
