"""Writes a report's page, with a plain name and a meaning for each of its figures."""

from pathlib import Path
from typing import Any

import yaml

from uq_perception.tools.evaluate.points import STANDING_M
from uq_perception.tools.evaluate.report import findings
from uq_perception.viz.pages import write_html

MEASURES = yaml.safe_load(Path(__file__).with_name("measures.yaml").read_bytes())
ENDINGS = MEASURES.pop("endings")


def explained(key: str) -> tuple[str, str]:
    """Returns a figure's name on the page, and a line on what it means."""
    if key.endswith("_iou") and key not in MEASURES:
        return f"Class: {key.split('_')[1]}", MEASURES["class_iou"][1]
    ending = next((ending for ending in ENDINGS if key.endswith(ending)), "")
    name, meaning = MEASURES[key.removesuffix(ending)]
    return f"{name}, {ENDINGS[ending]}" if ending else name, meaning


def write_page(path: Path, template: str, **values: Any) -> None:
    write_html(path, template, explained=explained, rules=findings, standing_m=STANDING_M, **values)
