"""Finds the files that a bag is made of, with or without a metadata.yaml to say so."""

import re
from collections import Counter
from pathlib import Path, PurePath
from typing import Any

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.storage import ROS1_ENDINGS, ROS2_ENDINGS, warn_once
from uq_perception.system.text_files import parse_yaml, read_text

METADATA = "metadata.yaml"
FORMAT_KEY = "uq_perception_format"
FORMAT_VERSION = 1
PART = re.compile(r"(.*?)(?:_(\d+))?\.(?:db3|mcap)(?:\.zstd)?", re.IGNORECASE | re.DOTALL)


def is_storage(path: Path) -> bool:
    return path.name.lower().endswith((*ROS1_ENDINGS, *ROS2_ENDINGS))


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / METADATA).is_file() or bool(parts_in(path))
    return is_storage(path) or path.name == METADATA


def parts_in(folder: Path) -> list[Path]:
    """Returns the folder's rosbag2 files, if they are named as those of one recording are."""
    found = {}
    # A plain file replaces the compressed one of its name, which the recorder did not finish.
    for path in sorted(folder.glob("[!.]*"), reverse=True):
        if (match := PART.fullmatch(path.name)) and path.is_file():
            found[match[1], int(match[2] or -1)] = path
    names = {name for name, _ in found}
    if len(names) == 1 and (len(found) == 1 or min(found)[1] == 0 or names == {folder.name}):
        return [found[key] for key in sorted(found)]
    return []


def layout_of(path: Path) -> tuple[list[Path], Counter[str]]:
    """Returns a bag's files in order, and the message counts that its metadata declares."""
    if not path.is_dir():
        if (metadata := path.with_name(METADATA)).is_file():
            names, _, version = _metadata(metadata)
            _check_version(path, version if path.name in names else FORMAT_VERSION)
        return [path], Counter()
    names, declared, version = _metadata(path / METADATA)
    _check_version(path, version)
    listed = [path / name for name in names]
    found = parts_in(path)
    if missing := [file.name for file in listed if not file.is_file()]:
        warn_once(f"{path} lacks {len(missing)} of its files, such as {missing[0]}")
    files = [file for file in listed if file.is_file()]
    if not (files := found if {*files} < {*found} else files):
        raise PerceptionError(f"cannot read {path}: it has no .db3 or .mcap file of one recording")
    return files, declared


def _metadata(path: Path) -> tuple[list[str], Counter[str], object]:
    """Returns the files' names, the topics' counts and our own format's version."""
    try:
        about: Any = parse_yaml(read_text(path), path)["rosbag2_bagfile_information"]
        declared: Counter[str] = Counter()
        for entry in about.get("topics_with_message_count") or ():
            declared["/" + entry["topic_metadata"]["name"].lstrip("/")] += entry["message_count"]
        names = [PurePath(name).name for name in about["relative_file_paths"]]
        return names, declared, (about.get("custom_data") or {}).get(FORMAT_KEY, FORMAT_VERSION)
    except (PerceptionError, AttributeError, KeyError, TypeError):
        warn_once(f"{path} is missing or damaged: reading the storage files without it")
        return [], Counter(), FORMAT_VERSION


def _check_version(path: Path, version: object) -> None:
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise PerceptionError(
            f"{path} has format version {version!s:.20}, which is unknown here: "
            "upgrade uq_perception"
        )
