"""`mine`, from inputs to a result folder: measure, rank, pick, write."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.io.recording import Skips
from uq_perception.model.folder import ModelFolder
from uq_perception.system.scratch import PREFIX
from uq_perception.system.staging import new_folder
from uq_perception.tools.mine.faults import FAULTS, mark_repeats, stretches
from uq_perception.tools.mine.inputs import Input
from uq_perception.tools.mine.measure import GUESSED_FOV_DEG
from uq_perception.tools.mine.pool import Pool
from uq_perception.tools.mine.records import GOOD, UNREADABLE, Ledger, read_all
from uq_perception.tools.mine.result import Find, write_result
from uq_perception.tools.mine.scan import scan
from uq_perception.tools.mine.scores import REASONS, combined, rarity, standard_scores
from uq_perception.tools.mine.selection import select

RECORDS = "records"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Search:
    """What to look through, and for what."""

    inputs: Sequence[Input]
    top: int
    weights: Mapping[str, float]
    excluded: Sequence[Input] = ()
    reuse: Path | None = None  # an earlier result, whose records spare the model its work


def mine(search: Search, model: ModelFolder, pool: Pool, out: Path) -> tuple[str, Skips]:
    """Writes the result, and returns its summary. The same call resumes."""
    if not model.manifest.has_features:
        log.warning("this older model gives no features, so frames are compared by their pixels")
    (work := out / f"{PREFIX}{RECORDS}").mkdir(parents=True, exist_ok=True)
    excluded = _excluded(_ledgers(search.excluded, search, model, work), pool)
    ledgers = _ledgers(search.inputs, search, model, work)
    if search.reuse and not any(ledger.finished for ledger in ledgers):
        log.warning("--reuse has no records of these inputs by this model, flags and version")
    failures = scan(ledgers, pool)
    found = Measured(ledgers, *read_all(ledgers))
    unreadable = int(np.count_nonzero(found.records["state"] == UNREADABLE))
    skips = Skips("the inputs")
    skips.restart(len(found.records) - unreadable, unreadable)
    if unreadable == skips.frames:
        raise PerceptionError(next(iter(failures.values()), "no frame could be read"))
    if guessed := np.count_nonzero(found.records["guessed_camera"]):
        log.warning("%d frames have no intrinsics: taken as %g° across", guessed, GUESSED_FOV_DEG)

    finds = list(islice(found.best(search.weights, excluded), search.top))
    fault_rows = [
        {"input": ledger.source.shown, "fault": "unreadable", "cause": cause}
        for ledger, cause in failures.items()
    ] + list(found.faults())
    summary = (
        f"Picked {len(finds)} of {skips.frames} frames from {len(ledgers)} inputs; "
        f"{np.count_nonzero(found.records['state'] != GOOD)} frames had a fault, "
        f"and {len(failures)} inputs could not be read"
    )
    with new_folder(out) as folder:
        write_result(folder, finds, fault_rows, summary, pool)
    work.rename(out / RECORDS)
    return summary, skips


def _ledgers(
    sources: Sequence[Input], search: Search, model: ModelFolder, work: Path
) -> list[Ledger]:
    ledgers = [Ledger(work, source, model) for source in sources]
    if search.reuse:
        for ledger in ledgers:
            ledger.adopt(search.reuse / RECORDS)
    return ledgers


def _excluded(ledgers: Sequence[Ledger], pool: Pool) -> np.ndarray:
    if ledgers and (failures := scan(ledgers, pool)):
        raise PerceptionError(f"cannot read all of --exclude: {next(iter(failures.values()))}")
    records, _ = read_all(ledgers)
    return np.asarray(records["likeness"][records["state"] == GOOD])


class Measured:
    """The records of all frames, to be ranked. `inputs` has the number of each one's ledger."""

    def __init__(self, ledgers: Sequence[Ledger], records: np.ndarray, inputs: np.ndarray) -> None:
        self._ledgers = ledgers
        self.records = records
        self._inputs = inputs
        mark_repeats(records, inputs)

    def best(self, weights: Mapping[str, float], excluded: np.ndarray) -> Iterator[Find]:
        good = self.records["state"] == GOOD
        signals = np.column_stack([self.records["signals"], rarity(self.records["likeness"], good)])
        standard = standard_scores(np.where(good[:, None], signals, np.nan))
        scores, reasons = combined(standard, weights)
        by_object = reasons == REASONS.index("anomaly")
        picks = select(np.where(good, scores, -1), by_object, self.records["likeness"], excluded)
        for rank, (row, score) in enumerate(picks, start=1):
            own = zip(REASONS, standard[row].tolist(), strict=True)
            columns = {"rank": rank, "score": score, "reason": REASONS[reasons[row]]}
            columns |= {name: round(value, 2) for name, value in own if math.isfinite(value)}
            yield Find(self._ledgers[self._inputs[row]].source, self._place(row) | columns)

    def faults(self) -> Iterator[dict[str, Any]]:
        for first, last in stretches(self.records, self._inputs):
            fault, cause = FAULTS[self.records["state"][first]]
            yield self._place(first) | {
                "last_stamp_ns": int(self.records["stamp_ns"][last]),
                "frames": last - first + 1,
                "fault": fault.label,
                "cause": cause,
            }

    def _place(self, row: int) -> dict[str, Any]:
        ledger = self._ledgers[self._inputs[row]]
        record = self.records[row]
        return {
            "input": ledger.source.shown,
            "topic": ledger.cameras[record["camera"]],
            "frame": int(record["frame"]),
            "stamp_ns": int(record["stamp_ns"]),
        }
