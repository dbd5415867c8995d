"""Huge inputs and a cache that cannot be written get a quick, clear answer."""

import cv2
import numpy as np
import pytest

from support.frames import scene
from uq_perception import PerceptionError
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.datasets.index_csv import open_index
from uq_perception.system.file_cache import build_lock


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a\n" * 600_000, "500,000 lines"),
        ("\n" * 600_000, "500,000 lines"),
        ("," * 10**6, "65,536"),
    ],
    ids=["short rows", "blank lines", "one long line"],
)
def test_an_index_with_too_many_or_too_long_lines_is_refused(tmp_path, body, cause):
    (tmp_path / "index.csv").write_text("image\n" + body)
    with pytest.raises(PerceptionError, match=cause):
        open_index(tmp_path / "index.csv", CameraFlags())


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path):
    (tmp_path / "cache").touch()
    with (
        pytest.raises(PerceptionError, match="set UQ_CACHE to another folder"),
        build_lock(tmp_path / "cache" / "graphs" / "model.onnx"),
    ):
        pass


def test_predict_rounds_the_maps_of_a_large_frame_and_keeps_its_grid(cli, tiny_model, tmp_path):
    cv2.imwrite(str(tmp_path / "large.png"), cv2.resize(scene(), (2400, 1200)))
    flags = "--fov", 80, "--model", tiny_model, "--outputs", "depth", "--out", tmp_path / "out"
    cli("predict", tmp_path / "large.png", *flags)
    (path,) = (tmp_path / "out").glob("*.npz")
    assert np.load(path)["depth"].shape == (1200, 2400)
    assert path.stat().st_size < 4 * 2400 * 1200 / 3
