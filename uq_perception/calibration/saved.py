"""The file in which what a camera measured of itself is kept from one start to the next."""

import json
import os
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from uq_perception.geometry.mount import Mount
from uq_perception.system.staging import staged
from uq_perception.system.validation import read_versioned_json

FORMAT_VERSION = 1


class SavedCalibration(BaseModel):
    """The angles and the bonnet are those of the rectified camera."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    view_rad: tuple[float, ...] = Field(min_length=4, max_length=4)  # `view_angles_rad`
    given: Mount  # the rest is void once the user gives another mount, or another lens
    mount: Mount
    bonnet: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    model: str  # the checksum of the weights that the rest was measured with
    scale: float = Field(ge=0.1, le=10)
    interval_factor: float = Field(ge=0.1, le=10)


def read_saved(path: Path) -> SavedCalibration | None:
    """Returns None if there is no file yet. Any other file is refused, lest it be overwritten."""
    if not path.exists():
        return None
    return read_versioned_json(path, SavedCalibration, FORMAT_VERSION, "a saved self-calibration")


def write_saved(saved: SavedCalibration, path: Path) -> None:
    """Replaces the file in one step, and syncs it first, as a vehicle's power is simply cut."""
    with staged(path) as scratch, scratch.open("w") as file:
        json.dump({"format_version": FORMAT_VERSION} | saved.model_dump(), file, indent=1)
        file.flush()
        os.fsync(file.fileno())


def delete_saved(path: Path) -> None:
    """Deletes the file if it exists, but refuses one that holds anything else."""
    if read_saved(path):
        path.resolve().unlink()
