"""Renders the Jinja2 templates beside this file. A page holds its pictures, and escapes text."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"base64": lambda b: base64.b64encode(b).decode(), "percent": "{:.0%}".format}


def write_html(path: Path, template: str, **values: Any) -> None:
    _TEMPLATES.get_template(template).stream(values).dump(str(path), "utf-8", "backslashreplace")
