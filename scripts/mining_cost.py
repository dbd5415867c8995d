"""Times `mine`: a frame against the bare model, and the choice among a million records.

python scripts/mining_cost.py frames INPUT [MODEL]
python scripts/mining_cost.py selection [COUNT [TOP]]
"""

import json
import resource
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

from uq_perception.core.maps import MAPS
from uq_perception.core.view import rectify
from uq_perception.depth.initial import initial_depth
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.pipeline.render import render
from uq_perception.system.heap import keep_freed_memory
from uq_perception.system.stopwatch import Stopwatch
from uq_perception.tools.mine.inputs import Input
from uq_perception.tools.mine.likeness import LENGTH
from uq_perception.tools.mine.measure import measure
from uq_perception.tools.mine.records import GOOD, RECORD, Ledger, read_all
from uq_perception.tools.mine.run import Measured
from uq_perception.tools.mine.signals import SIGNALS

ROUNDS, FRAMES_A_BAG, FRAMES_A_SCENE = 5, 10_000, 100


def frames(path: str, model_name: str | None = None) -> dict[str, float]:
    """The bare model gets frames that are already decoded, and gives every map."""
    keep_freed_memory()
    model, source = LoadedModel(ModelFolder(model_name)), Input(path, Path(path).absolute())
    recording = source.open(source.cameras()[0])
    samples, numbers = list(recording), recording.numbers.tolist()
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for sample in samples:
            view = rectify(sample.frame())
            output = model.infer(view, MAPS, Stopwatch())
            render(initial_depth(output, view, model.prior), output, view, MAPS, view.size)
        middle = time.perf_counter()
        list(measure(recording, 0, numbers, model))
        seconds.append((middle - start, time.perf_counter() - middle))
    bare_ms, mining_ms = 1000 * np.median(seconds, axis=0) / len(samples)
    return {"bare_ms": bare_ms, "mining_ms": mining_ms, "ratio": mining_ms / bare_ms}


def made_up_bag(rng: np.random.Generator) -> np.ndarray:
    """Returns records whose scenes last a while, and whose signals have long tails."""

    def lasting(*shape: int) -> np.ndarray:
        return rng.normal(size=(FRAMES_A_BAG // FRAMES_A_SCENE, *shape)).repeat(FRAMES_A_SCENE, 0)

    records = np.zeros(FRAMES_A_BAG, RECORD)
    records["frame"] = records["picture"] = np.arange(FRAMES_A_BAG)
    records["likeness"] = 20 * lasting(2, LENGTH) + rng.normal(0, 4, (FRAMES_A_BAG, 2, LENGTH))
    records["signals"] = 0.05 * np.exp(
        lasting(len(SIGNALS)) + rng.normal(0, 0.1, (FRAMES_A_BAG, 1))
    )
    records["state"] = GOOD
    return records


def selection(count: str = "1000000", top: str = "1000") -> dict[str, float]:
    """From the files on disk to the picks, with 10,000 frames excluded."""
    rng, model = np.random.default_rng(0), ModelFolder()
    with tempfile.TemporaryDirectory() as name:
        folder, ledgers = Path(name), []
        for number in range(int(count) // FRAMES_A_BAG):
            ledgers.append(Ledger(folder, Input(str(number), folder / str(number)), model))
            ledgers[-1].cameras = [""]
            ledgers[-1].append(made_up_bag(rng))
        excluded, start = made_up_bag(rng)["likeness"], time.perf_counter()
        picks = list(islice(Measured(ledgers, *read_all(ledgers)).best({}, excluded), int(top)))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"picks": len(picks), "seconds": time.perf_counter() - start, "peak_gb": peak_gb}


if __name__ == "__main__":
    figures = {"frames": frames, "selection": selection}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
