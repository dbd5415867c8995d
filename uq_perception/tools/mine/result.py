"""Writes the result of `mine`: its tables, images, pre-labels and gallery."""

import json
import logging
import shutil
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from uq_perception.io.datasets.index_csv import FILES, INTRINSICS, MOUNT
from uq_perception.tools.mine import coco
from uq_perception.tools.mine.extract import Extract, extract
from uq_perception.tools.mine.inputs import RANKING, Input
from uq_perception.tools.mine.pool import Pool, Task
from uq_perception.tools.mine.scores import REASONS
from uq_perception.tools.mine.tables import write_table
from uq_perception.viz.pages import write_html

PLACE = ("input", "topic", "frame", "stamp_ns")
RANKING_COLUMNS = ("rank", *PLACE, "score", "reason", *REASONS, "name", "image", "faults")
FAULT_COLUMNS = (*PLACE, "last_stamp_ns", "frames", "fault", "cause")
INDEX_COLUMNS = (*FILES, *INTRINSICS, *MOUNT, "camera", "drive", "truth")
PREVIEWS = "previews"  # until they are in the gallery

log = logging.getLogger(__name__)


class Find(NamedTuple):
    source: Input
    row: dict[str, Any]  # of frames.csv


def write_result(
    folder: Path, finds: Sequence[Find], faults: list[dict[str, Any]], summary: str, pool: Pool
) -> None:
    extracts = _fetch(folder, finds, pool)
    rows = [find.row for find in finds]
    fetched = [(row, extracts[row["rank"]]) for row in rows if row["rank"] in extracts]
    for row, one in fetched:
        row |= {"name": one.name, "image": one.columns["image"], "faults": "; ".join(one.faults)}
    write_table(folder / RANKING, RANKING_COLUMNS, rows)
    write_table(folder / "faults.csv", FAULT_COLUMNS, faults)
    write_table(folder / "index.csv", INDEX_COLUMNS, (one.columns for _, one in fetched))
    labels = coco.document((row["image"], one.size, one.annotations) for row, one in fetched)
    (folder / "prelabels.json").write_text(json.dumps(labels))
    picks = ((row, (folder / PREVIEWS / str(row["rank"])).read_bytes()) for row, _ in fetched)
    write_html(folder / "gallery.html", "gallery.html", summary=summary, picks=picks, faults=faults)
    shutil.rmtree(folder / PREVIEWS)


def _fetch(folder: Path, finds: Sequence[Find], pool: Pool) -> dict[int, Extract]:
    """Writes each find's files as they come, and returns the rest by rank."""
    ranks: dict[tuple[Input, str], dict[int, int]] = defaultdict(dict)
    for source, row in finds:
        ranks[source, row["topic"]][row["frame"]] = row["rank"]
    extracts: dict[int, Extract] = {}
    (folder / PREVIEWS).mkdir()

    def receive(by_frame: dict[int, int], one: Extract) -> None:
        rank = by_frame[one.frame]
        for column, data in one.files.items():
            (folder / column).mkdir(exist_ok=True)
            one.columns[column] = name = f"{column}/{rank:06d}.png"
            (folder / name).write_bytes(data)
        (folder / PREVIEWS / str(rank)).write_bytes(one.preview)
        extracts[rank] = one._replace(files={}, preview=b"")

    def end(source: Input, cause: str | None) -> None:
        if cause:
            log.warning("some picks from %s have no image: %s", source.shown, cause)

    log.info("reading the %d picks again", len(finds))
    tasks: deque[Task] = deque()
    for (source, topic), by_frame in ranks.items():
        work = partial(extract, source, topic, list(by_frame))
        tasks.append(Task(work, partial(receive, by_frame), partial(end, source)))
    pool.run(tasks)
    return extracts
