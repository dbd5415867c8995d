"""A model folder: the manifest, our weights and, once exported, the ONNX graphs."""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from uq_perception.errors import PerceptionError
from uq_perception.runtime.file_cache import (
    cache_folder,
    is_intact,
    sha256,
    sole_maker,
    with_receipt,
)
from uq_perception.runtime.manifest import read_manifest, write_manifest
from uq_perception.staging import new_folder

DEFAULT_MODEL = Path(__file__).parent.parent / "default_model"
MANIFEST, WEIGHTS, REFERENCE = "manifest.json", "weights.safetensors", "reference.npz"
ONNX_FULL, ONNX_MIXED = "model.onnx", "model_mixed.onnx"
DEPTH_NET = "depth_net.onnx"
GRAPH_REVISION = 2  # raise when the same weights would export to another graph

log = logging.getLogger(__name__)


class ModelFolder:
    """Hands out a model's files, checked against the manifest."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path).expanduser() if path else DEFAULT_MODEL
        if not (self.path / MANIFEST).is_file():
            raise PerceptionError(f"{self.path} is not a model folder: it has no {MANIFEST}")
        self.manifest = read_manifest(self.path / MANIFEST)

    @property
    def exported(self) -> bool:
        return ONNX_FULL in self.manifest.checksums

    def file(self, name: str) -> Path:
        path = self.path / name
        if name not in self.manifest.checksums or path.name != name or not path.is_file():
            raise PerceptionError(f"the model folder {self.path} lacks {name}; copy it again")
        if sha256(path) != self.manifest.checksums[name]:
            raise PerceptionError(f"{path} is damaged: its checksum is not the manifest's")
        return path

    def network(self) -> Any:
        """The torch module, which needs torch and the encoder from the hub."""
        from uq_perception.nets.model import load_network

        return load_network(self)

    def onnx(self, name: str) -> Path:
        """The folder's own graph, or else a cached one, which is exported on first use."""
        if self.exported:
            return self.file(name)
        self.file(WEIGHTS)
        # Some methods share their weights, and the manifest holds every file's checksum.
        key = f"{sha256(self.path / MANIFEST)[:16]}_r{GRAPH_REVISION}"
        path = cache_folder() / "graphs" / key / name
        if not is_intact(path):
            with sole_maker(path):
                if not is_intact(path):  # another node may just have made it
                    log.info("preparing the model, once: exporting %s to %s", name, path.parent)
                    self._export(path, mixed=name == ONNX_MIXED)
        return path

    def _export(self, path: Path, *, mixed: bool) -> None:
        try:
            from uq_perception.training.export import write_model_onnx

            with with_receipt(path) as scratch:
                write_model_onnx(self, scratch, mixed=mixed)
        except ModuleNotFoundError as error:
            raise PerceptionError(
                f"this model is not exported, and exporting needs {error.name}: install the "
                "package's [train] extra, or use a folder written by `uq-perception export`"
            ) from error


def export_folder(model: ModelFolder, out: Path) -> None:
    """Write the model with both graphs, so that it runs with no torch and no network."""
    with new_folder(out) as folder:
        graphs = model.onnx(ONNX_FULL), model.onnx(ONNX_MIXED)
        for path in {*map(model.file, model.manifest.checksums), *graphs}:
            shutil.copyfile(path, folder / path.name)
        checksums = {path.name: sha256(path) for path in sorted(folder.iterdir())}
        write_manifest(replace(model.manifest, checksums=checksums), folder / MANIFEST)
