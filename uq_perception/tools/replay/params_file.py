"""Reads the node's parameters from a ROS 2 parameter file, whichever namespace it was for."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from uq_perception.errors import PerceptionError
from uq_perception.ros.launching import NAME
from uq_perception.ros.parameters import FIELDS, Parameters
from uq_perception.ros.rig import NEAR_MISS, ROS_OWN
from uq_perception.system.text_files import parse_yaml, read_text

SECTION = "ros__parameters"
MAX_NESTING = 8


def read_params_file(path: Path) -> Parameters:
    """Applies the wildcard sections, and then that of our node."""
    sections = dict(_sections(parse_yaml(read_text(path), path), ()))
    wildcards = [name for name in sections if name.endswith("*")]
    ours = [name for name in sections if name.rpartition("/")[2] == NAME]
    if len(ours) > 1:
        raise PerceptionError(f"{path} is for several nodes ({', '.join(ours)}); keep one")
    if not wildcards + ours:
        raise PerceptionError(f"{path} has no {SECTION} under '/**' or '{NAME}'")
    values = {
        str(name): value
        for section in wildcards + ours
        for name, value in sections[section].items()
        if not str(name).startswith(ROS_OWN)
        # A wildcard serves other nodes too, so there only a near miss of our names is a mistake.
        and (section in ours or get_close_matches(str(name).lower(), FIELDS, cutoff=NEAR_MISS))
    }
    try:
        return Parameters().changed(values)
    except PerceptionError as error:
        raise PerceptionError(f"{path}: {error}") from None


def _sections(tree: Any, names: tuple[str, ...]) -> Iterator[tuple[str, dict[Any, Any]]]:
    if isinstance(tree, dict) and len(names) < MAX_NESTING:
        for key, branch in tree.items():
            if key == SECTION and isinstance(branch, dict):
                yield "/".join(names), branch
            else:
                yield from _sections(branch, (*names, str(key)))
