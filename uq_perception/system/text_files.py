"""Reads the text and YAML files that users write, and refuses those that would take for ever."""

from pathlib import Path
from typing import Any

import yaml

from uq_perception.errors import PerceptionError

MAX_BYTES = 4 * 2**20
MAX_DEPTH, MAX_VALUES, MAX_VALUE_LENGTH = 32, 200_000, 50_000
LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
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


def parse_yaml(text: str, path: Path) -> Any:
    """Returns the first document that is not empty, or None. `path` is for the error's sake."""
    try:
        _check_extent(text)
        return next(filter(None, yaml.load_all(text, LOADER)), None)
    except Exception as error:  # a tag or a date raises whatever its constructor does
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise PerceptionError(f"{path} is not valid YAML: {cause:.200}") from None


def _check_extent(text: str) -> None:
    """Counts values as they would be once every alias is written out."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # until it ends, lest it hold itself
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent) and len(event.value) > MAX_VALUE_LENGTH:
            raise ValueError(f"a value has over {MAX_VALUE_LENGTH} characters")
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep, or has over {MAX_VALUES} values")
