"""CSV files in which a user's names stay text, whatever opens them."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

FORMULA = re.compile(r"\s*[=+\-@]")


def cell(value: object, *, is_path: bool = False) -> object:
    """Keeps a spreadsheet from running a name as a formula. A path still leads to its file."""
    if not isinstance(value, str):
        return round(value, 4) if isinstance(value, float) else value
    text = value if is_path else re.sub(r"[\x00-\x1f]", " ", value)
    return ("./" if is_path else "'") + text if FORMULA.match(text) else text


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([cell(row.get(n), is_path=n == "input") for n in columns] for row in rows)
