"""The thesis's tables as Markdown, with its published figures beside ours."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

PUBLISHED = Path(__file__).with_name("thesis.yaml")
ANNOTATED = "lidar_accumulated"  # as a sample's `truth`
# Each table by severity: its title, and what to give if there was no data for it.
BY_SEVERITY = {
    "severities": ("Ranking of errors under KITTI-C", "a set with depth"),
    "sky": ("Sky as the unseen pattern, by DIDO", "a set with sky labels"),
    "rooms": ("Rooms as the unseen data, by DIDO", "a folder of pictures of rooms"),
}


def write_tables(figures: dict[str, Any], folder: Path) -> str:
    """Writes metrics.json and tables.md, and returns the latter's text."""
    published = yaml.safe_load(PUBLISHED.read_text())
    sections = ["## Depth, and its errors' ranking", _eigen(figures, published["eigen"])]
    if figures["truth"] != [ANNOTATED]:
        sections.append("Not all of this truth is KITTI's annotated depth, which the thesis uses.")
    for name, (title, wanted) in BY_SEVERITY.items():
        sections.append(f"## {title}")
        measured = {level: row for level, row in figures[name].items() if row}
        sections.append(_by_severity(measured, published[name]) if measured else f"Add {wanted}.")
    text = "\n\n".join(sections)
    (folder / "metrics.json").write_text(json.dumps(figures | {"published": published}, indent=1))
    (folder / "tables.md").write_text(f"{text}\n")
    return text


def _eigen(figures: dict[str, Any], published: dict[str, float]) -> str:
    counts = figures["frames"]
    rows = {
        "The thesis, 652 frames": published,
        f"Ours, {counts['depth']} frames": figures["eigen"],
    }
    if 0 < counts["unseen_drives"] < counts["depth"]:
        rows[f"Ours, the {counts['unseen_drives']} of unseen drives"] = figures[
            "eigen_unseen_drives"
        ]
    cells = ([title, *(_cell(row.get(key)) for key in published)] for title, row in rows.items())
    return _table(["", *published], cells)


def _by_severity(ours: dict[int, dict[str, float]], published: dict[str, list[float]]) -> str:
    rows = []
    for level, row in ours.items():
        theirs = (dict(enumerate(values)).get(level) for values in published.values())
        pairs = zip(map(row.get, published), theirs, strict=True)
        rows.append([str(level), *(f"{_cell(a)} ({_cell(b)})" for a, b in pairs)])
    return _table(["Severity", *(f"{name} (thesis)" for name in published)], rows)


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
