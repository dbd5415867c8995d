"""Fills the templates beside this file. A page holds its own pictures, and escapes all text."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from uq_perception.tools.evaluate.points import STANDING_M
from uq_perception.tools.evaluate.report import verdict

# Endings of a figure's key, and what they add to its name.
VARIANTS = {
    "_near": "under 15 m",
    "_mid": "15 to 35 m",
    "_far": "beyond 35 m",
    "_by_depth": "with the depth in place of the error bar",
    "_by_row": "with the image row in place of the error bar",
    "_by_flip": "with a mirrored frame's disagreement in place of the error bar",
}


@cache
def _measures() -> dict[str, list[str]]:
    return yaml.safe_load(Path(__file__).with_name("measures.yaml").read_bytes())


def explained(key: str) -> tuple[str, str]:
    """Returns a figure's name on the page, and a line on what it means."""
    if key.endswith("_iou") and key not in _measures():
        return f"Class: {key.split('_')[1]}", _measures()["class_iou"][1]
    ending = next((ending for ending in VARIANTS if key.endswith(ending)), "")
    name, meaning = _measures()[key.removesuffix(ending)]
    return f"{name}, {VARIANTS[ending]}" if ending else name, meaning


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.3f}"


def _data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def write_page(path: Path, template: str, **values: Any) -> None:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"data_url": _data_url, "percent": "{:.0%}".format, "figure": _figure}
    templates.globals |= {"explained": explained, "rules": verdict, "standing_m": STANDING_M}
    path.write_text(templates.get_template(template).render(values), "utf-8", "replace")
