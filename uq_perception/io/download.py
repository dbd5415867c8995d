"""Fetches the first frames of a public data set, and no more, out of its publisher's archives."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from tqdm import tqdm

from uq_perception.errors import PerceptionError
from uq_perception.system.staging import staged

MAX_FILE_BYTES = 64 * 2**20
TIMEOUT_S = 60
DAY = "2011_09_26"
DRIVE = f"{DAY}_drive_0013"  # which our models have not seen


class Part(NamedTuple):
    """The files of one archive that go into one folder."""

    archive: str
    members: str  # a pattern for the end of their paths there
    folder: str
    per_frame: bool = True


class PublicSample(NamedTuple):
    terms: str
    address: str
    parts: tuple[Part, ...]
    folder: str  # the one to open
    token_variable: str = ""  # of the environment, for a publisher that may ask who is calling


def _of_drive(folder: str, names: str, *, per_frame: bool = True) -> Part:
    place = f"{DAY}/{DRIVE}_sync/{folder}"
    return Part(f"{DRIVE}/{DRIVE}_sync.zip", f"{place}/{names}", place, per_frame)


SAMPLES = {
    "kitti": PublicSample(
        "KITTI is by Geiger, Lenz, Stiller and Urtasun, under CC BY-NC-SA 3.0: give credit, share "
        "alike, and make no commercial use of it. See https://www.cvlibs.net/datasets/kitti",
        "https://s3.eu-central-1.amazonaws.com/avg-kitti/raw_data",
        (
            Part(f"{DAY}_calib.zip", rf"{DAY}/calib_\w+\.txt", DAY, per_frame=False),
            _of_drive("image_02", r"timestamps\.txt", per_frame=False),
            _of_drive("image_02/data", r"\d+\.png"),
            _of_drive("velodyne_points/data", r"\d+\.bin"),
            _of_drive("oxts/data", r"\d+\.txt"),
        ),
        f"{DAY}/{DRIVE}_sync",
    ),
    "muad": PublicSample(
        "MUAD is by Franchi, Yu et al., and belongs to Université Paris-Saclay and ENSTA Paris. It "
        "is for non-commercial use, and may not be passed on. See https://muad-dataset.github.io",
        "https://huggingface.co/datasets/ENSTA-U2IS/MUAD/resolve/main",
        (
            Part("val.zip", r"leftImg8bit/\w+\.png", "val/leftImg8bit"),
            Part("val.zip", r"leftLabel/\w+\.png", "val/leftLabel"),
            Part("val_depth.zip", r"\w+\.exr", "val/leftDepth"),
        ),
        "val",
        "HF_TOKEN",
    ),
}


def download(sample: PublicSample, out: Path, frames: int, mirror: str | None = None) -> Path:
    """Fetches what `out` still lacks of the sample, and returns the folder to open."""
    token = None if mirror else os.environ.get(sample.token_variable)
    for name in dict.fromkeys(part.archive for part in sample.parts):
        url = f"{(mirror or sample.address).rstrip('/')}/{name}"
        with _remote_archive(url, token) as archive:
            parts = (part for part in sample.parts if part.archive == name)
            files = [one for part in parts for one in _chosen(archive, url, part, out, frames)]
            _fetch(archive, files, PurePosixPath(name).name)
    return out / sample.folder


@contextmanager
def _remote_archive(url: str, token: str | None) -> Iterator[ZipFile]:
    """Opens a zip file on a server, which sends only the bytes that are read."""
    from remotezip import RemoteZip, RemoteZipError
    from urllib3.exceptions import HTTPError

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with RemoteZip(url, headers=headers, timeout=TIMEOUT_S) as archive:
            yield archive
    except (RemoteZipError, HTTPError, BadZipFile, EOFError) as error:
        raise PerceptionError(
            f"cannot fetch {url}: {error}. The same command goes on from here; "
            "docs/data.md has other ways to the data"
        ) from None


def _chosen(
    archive: ZipFile, url: str, part: Part, out: Path, frames: int
) -> list[tuple[ZipInfo, Path]]:
    """Returns a part's members with their places. No folder is taken from the archive."""
    pattern = re.compile(rf"(?:^|/){part.members}\Z", re.ASCII)
    found = [one for one in archive.infolist() if pattern.search(one.filename)]
    if not found:
        raise PerceptionError(f"{url} holds nothing for {part.folder}; its layout has changed")
    places = {out / part.folder / PurePosixPath(one.filename).name: one for one in found}
    return [(places[path], path) for path in sorted(places)[: frames if part.per_frame else None]]


def _fetch(archive: ZipFile, files: Sequence[tuple[ZipInfo, Path]], title: str) -> None:
    """Each file appears once it is whole and its checksum holds. None is ever replaced."""
    for member, path in files:
        if member.file_size > MAX_FILE_BYTES:
            raise PerceptionError(f"{path.name} in {title} is over {MAX_FILE_BYTES >> 20} MiB")
        if path.exists() and path.stat().st_size != member.file_size:
            raise PerceptionError(f"{path} exists, and is another file; choose another --out")
    missing = [(member, path) for member, path in files if not path.exists()]
    total = sum(member.compress_size for member, _ in missing)
    with tqdm(desc=title, total=total, unit="B", unit_scale=True) as progress:
        for member, path in missing:
            with staged(path) as scratch, archive.open(member) as data, scratch.open("wb") as file:
                shutil.copyfileobj(data, file)
            progress.update(member.compress_size)
