"""A model folder: the manifest, our weights and, once exported, the ONNX graphs."""

import os
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.model import graph
from uq_perception.model.manifest import Manifest, read_manifest, write_manifest
from uq_perception.system.file_cache import sha256

DEFAULT_MODEL = Path(__file__).parent.parent / "default_model"
FAST = "fast"
FAST_MODEL = DEFAULT_MODEL.with_name("fast_model")
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
REFERENCE = "reference.npz"
ONNX_FULL = "model.onnx"
ONNX_MIXED = "model_mixed.onnx"
ONNX_INT8 = "model_int8.onnx"
GRAPHS = {"mixed": ONNX_MIXED, "fp32": ONNX_FULL, "int8": ONNX_INT8}  # by precision
SHORTCUT = "shortcut.safetensors"
DEPTH_NET = "depth_net.onnx"
LICENCE = "LICENSE.md"


class ModelFolder:
    """Hands out a model's files, checked against the manifest."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path).expanduser() if path else DEFAULT_MODEL
        if path == FAST and not (self.path / MANIFEST).is_file():  # a user's own folder comes first
            self.path = FAST_MODEL
        if not (self.path / MANIFEST).is_file():
            raise PerceptionError(f"{self.path} is not a model folder: it has no {MANIFEST}")
        self.manifest = read_manifest(self.path / MANIFEST)

    @property
    def exported(self) -> bool:
        return ONNX_FULL in self.manifest.checksums

    @property
    def is_current(self) -> bool:
        """Whether its graphs are, or will be, in the form that is exported today."""
        return not self.exported or self.manifest.graph_revision >= graph.REVISION

    @property
    def takes_batches(self) -> bool:
        return self.is_current and self.manifest.depth_net_size is None

    @property
    def graphs(self) -> list[str]:
        """The names of the ONNX files that an export holds."""
        return [ONNX_FULL, ONNX_MIXED, ONNX_INT8] if self.manifest.fast else [ONNX_FULL, ONNX_MIXED]

    def file(self, name: str) -> Path:
        path = self.path / name
        if name not in self.manifest.checksums or path.name != name or not path.is_file():
            raise PerceptionError(f"the model folder {self.path} lacks {name}; copy it again")
        if sha256(path) != self.manifest.checksums[name]:
            raise PerceptionError(f"{path} is damaged: its checksum is not the manifest's")
        return path


def seal(folder: Path, manifest: Manifest) -> None:
    """Writes the manifest into `folder`, with the checksum of every other file there."""
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    checksums = {path.name: sha256(path) for path in files}
    write_manifest(manifest.changed(checksums=checksums), folder / MANIFEST)
