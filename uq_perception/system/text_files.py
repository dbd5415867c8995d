"""Reads the text and YAML files that users write, up to a size limit."""

from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from uq_perception.errors import PerceptionError

MAX_BYTES = 4 * 2**20
MAX_YAML_LENGTH = 2**20  # characters


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Reads a UTF-8 file, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise PerceptionError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise PerceptionError(f"{path} is over the size limit of {max_bytes >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PerceptionError(f"{path} is not UTF-8 text; save it as UTF-8") from None


class _BoundedLoader(yaml.SafeLoader):
    """Refuses an alias bomb, which `str` or any walk of the result would expand."""

    def construct_document(self, node: yaml.Node) -> Any:
        length = 0
        nodes = [node]
        for one in nodes:
            length += len(one.value)
            if length > MAX_YAML_LENGTH:
                raise ValueError("its aliases expand to over the size limit")
            if not isinstance(one, yaml.ScalarNode):
                nodes += chain(*one.value) if isinstance(one, yaml.MappingNode) else one.value
        return super().construct_document(node)


def parse_yaml(text: str, path: Path) -> Any:
    """Returns the first document that is not empty, or None. `path` is for the error's sake."""
    text = text.expandtabs()  # PyYAML takes no tab, even between values
    if len(text) > MAX_YAML_LENGTH:
        raise PerceptionError(f"{path} is over YAML's size limit of {MAX_YAML_LENGTH >> 20} MiB")
    try:
        return next(filter(None, yaml.load_all(text, _BoundedLoader)), None)
    except Exception as error:  # a tag or a date raises whatever its constructor does
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise PerceptionError(f"{path} is not valid YAML: {cause:.200}") from None
