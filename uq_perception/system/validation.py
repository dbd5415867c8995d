"""Error messages for bad input, and JSON files that are checked against a pydantic model."""

import json
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from uq_perception.errors import PerceptionError
from uq_perception.system.text_files import read_text

Model = TypeVar("Model", bound=BaseModel)


def first_error(error: ValidationError, allowed: Mapping[str, str] = {}) -> str:
    """Words pydantic's first error. `allowed` says, by field, what that "must be"."""
    first = error.errors()[0]
    name, *_ = first["loc"] or ("",)
    if name in allowed and first["type"] != "missing":
        found = first.get("ctx", {}).get("actual_length") or first["input"]
        return f"{name} must be {allowed[str(name)]}, not {reprlib.repr(found):.100}"
    return f"{'.'.join(map(str, first['loc'])):.60}: {first['msg']}".removeprefix(": ")


@contextmanager
def errors_in(where: object, allowed: Mapping[str, str] = {}) -> Iterator[None]:
    """Raises our errors and pydantic's again as one that starts with `where`, such as a file."""
    try:
        yield
    except ValidationError as error:
        raise PerceptionError(f"{where}: {first_error(error, allowed)}") from None
    except PerceptionError as error:
        raise PerceptionError(f"{where}: {error}") from None


def read_versioned_json(path: Path, schema: type[Model], newest_version: int, what: str) -> Model:
    """Reads a JSON object with a format_version from 1 on. `what` is such as "a valid manifest"."""
    text = read_text(path)
    with errors_in(f"{path} is not {what}"):
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise PerceptionError("it is not a JSON object with a format_version") from None
        if version not in range(1, newest_version + 1):
            raise PerceptionError(
                f"it has format version {version!r:.20}, which is unknown here: "
                "upgrade uq_perception"
            )
        return schema.model_validate(fields)
