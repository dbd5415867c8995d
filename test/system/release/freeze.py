"""Writes this folder's fixtures. It ran on the release dfce85b, and they must never be remade.

    git worktree add ../release dfce85b && cd ../release
    PYTHONPATH=. python PATH/TO/test/release/freeze.py

The model is the default one, made small: few prototypes, coarsely rounded weights, and
in the ONNX graphs a seeded projection of each patch in place of the 88 MB encoder.
"""

import importlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from interface import flags, launch_arguments, signatures
from safetensors.torch import save_file

from uq_perception import Camera, Estimator

HERE = Path(__file__).parent
SIZE = (138, 42)
CAMERA = Camera(80, 80, 68.5, 18.75)
MAPS = ("depth", "uncertainty", "epistemic", "anomaly_score", "sky", "anomaly")


def released(name):
    return importlib.import_module(f"uq_perception.{name}")


class PatchProjection(torch.nn.Module):
    def __init__(self):
        super().__init__()
        seeded = torch.manual_seed(0)
        self.weight = torch.randint(-2, 3, (3, 1536), generator=seeded) / 4

    def forward(self, colour):
        return torch.nn.functional.avg_pool2d(colour, 14).permute(0, 2, 3, 1) @ self.weight


def coarse(values):
    """FP16 that compresses well: two bits of mantissa, and a large matrix's small values zero."""
    if values.numel() > 10_000:
        values = torch.where(values.abs() > values.abs().quantile(0.6), values, 0)
    return ((values.half().contiguous().view(torch.int16) + 0x80) & ~0xFF).view(torch.half)


def write_model(folder):
    default, store = released("runtime.model_folder").ModelFolder(), released("training.store")
    network = default.network()
    prototypes = network.heads.anomaly.prototypes
    network.heads.anomaly.set_prototypes(prototypes[:1536:64], prototypes[1536::64])
    weights = {name: coarse(values) for name, values in network.heads.state_dict().items()}
    network.heads.load_state_dict(weights)
    network.encoder = PatchProjection()
    folder.mkdir()
    save_file(weights, folder / "weights.safetensors")
    shutil.copy(default.file("LICENSE.md"), folder)
    for name in ("model.onnx", "model_mixed.onnx"):
        released("training.export").write_onnx(network, folder / name, mixed="mixed" in name)
    manifest = replace(default.manifest, input_sizes=[(322, 98)], prototypes=(24, 8))
    store.PICTURE_SIZE = (46, 14)
    store.add_reference(folder, network, manifest)


def write_expected(work):
    samples = [
        replace(s, rgb=cv2.resize(s.rgb, SIZE), camera=CAMERA, depth_m=None, sky=None)
        for s in released("data.street").open_street(2)
    ]
    arrays = {"rgb": samples[0].rgb}
    for backend in ("cpu", "torch"):
        prediction = Estimator(work / "model", backend)(samples[0].rgb, CAMERA)
        found = {name: getattr(prediction, name) for name in (*MAPS, "novelty")}
        found["lower"], found["upper"] = prediction.interval(0.9)
        arrays |= {f"{backend}_{name}": values for name, values in found.items()}
    np.savez_compressed(HERE / "expected_v1.npz", **arrays)
    released("data.bag_writer").write_samples(samples, work / "input")
    command = ["replay", work / "input", "--model", work / "model", "--out", work / "bag"]
    subprocess.run([sys.executable, "-m", "uq_perception", *command], check=True)


def write_interface():
    outputs, specs = released("ros.outputs").OUTPUTS, released("ros.parameters").SPECS
    interface = {
        "python": signatures(),
        "commands": flags(released("cli.arguments").command_line()),
        "topics": {name: output.kind.__name__ for name, output in outputs.items()}
        | {"status": "DiagnosticArray"},
        "parameters": {name: spec.default for name, spec in specs.items()},
        "launch": launch_arguments(Path("launch")),
    }
    (HERE / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_model(Path(scratch, "model"))
        write_expected(Path(scratch))
        write_interface()
        for name in ("model", "bag"):
            with tarfile.open(HERE / f"{name}_v1.tar.xz", "w:xz", preset=9) as archive:
                archive.add(Path(scratch, name), name, filter=anonymous)
