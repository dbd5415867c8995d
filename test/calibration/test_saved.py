"""The self-calibration's file."""

import errno
import json
import math
import os

import pytest

from uq_perception.calibration.saved import SavedCalibration, read_saved, write_saved
from uq_perception.calibration.writer import CalibrationWriter
from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount

SAVED = SavedCalibration(
    view_rad=(0.7, 0.2, 0.7, 0.3),
    given=Mount(),
    mount=Mount(1.3, 2.0, 0.1),
    bonnet=(0.1, 0.2),
    model="abc",
    scale=1.02,
    interval_factor=0.8,
)


def test_a_calibration_comes_back_as_saved_and_leaves_no_other_file(tmp_path):
    path = tmp_path / "new" / "front.json"
    assert read_saved(path) is None
    writer = CalibrationWriter(path, pytest.fail)
    writer.offer(SAVED.model_copy(update={"scale": 2.0}))
    writer.offer(SAVED)
    writer.close()
    assert read_saved(path) == SAVED
    assert list(path.parent.iterdir()) == [path]


def test_a_write_that_fails_is_reported(tmp_path):
    (tmp_path / "file").touch()
    complaints = []
    writer = CalibrationWriter(tmp_path / "file" / "front.json", complaints.append)
    writer.offer(SAVED)
    writer.close()
    assert "cannot write" in complaints[0]


def test_a_full_disk_is_reported_and_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_saved(SAVED, path := tmp_path / "front.json")
    monkeypatch.setattr(os, "fsync", full)
    complaints = []
    writer = CalibrationWriter(path, complaints.append)
    writer.offer(SAVED.model_copy(update={"scale": 2.0}))
    writer.close()
    assert "No space left" in complaints[0]
    assert read_saved(path) == SAVED


def test_what_was_measured_before_forgetting_is_never_saved(tmp_path):
    writer = CalibrationWriter(path := tmp_path / "front.json", pytest.fail)
    before = writer.epoch
    writer.forget()
    writer.offer(SAVED, before)
    writer.close()
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"scale": math.nan}, "scale"),
        ({"mount": {"height_m": 50}}, "height_m"),
        ({"bonnet": [2]}, "bonnet"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, change, cause):
    write_saved(SAVED, path := tmp_path / "front.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(PerceptionError, match=cause):
        read_saved(path)
