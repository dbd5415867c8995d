"""Finds a model's ONNX graphs, and exports them where its folder has none."""

import logging
import shutil
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.model.folder import MANIFEST, ONNX_FULL, ONNX_MIXED, WEIGHTS, ModelFolder, seal
from uq_perception.system.file_cache import (
    build_lock,
    cache_folder,
    is_intact,
    sha256,
    with_receipt,
)
from uq_perception.system.staging import new_folder

GRAPH_REVISION = 2  # raise when the same weights would export to another graph

log = logging.getLogger(__name__)


def graph_file(model: ModelFolder, name: str) -> Path:
    """Returns the folder's own graph, or else a cached one, which is exported on first use."""
    if model.exported:
        return model.file(name)
    model.file(WEIGHTS)
    # Some methods share their weights, and the manifest holds every file's checksum.
    key = f"{sha256(model.path / MANIFEST)[:16]}_r{GRAPH_REVISION}"
    path = cache_folder() / "graphs" / key / name
    if not is_intact(path):
        with build_lock(path):
            if not is_intact(path):  # another node may just have made it
                log.info("preparing the model, once: exporting %s to %s", name, path.parent)
                _export(model, path)
    return path


def _export(model: ModelFolder, path: Path) -> None:
    try:
        from uq_perception.nets.export import write_model_onnx  # needs torch

        with with_receipt(path) as scratch:
            write_model_onnx(model, scratch, mixed=path.name == ONNX_MIXED)
    except ModuleNotFoundError as error:
        raise PerceptionError(
            f"this model is not exported, and exporting needs {error.name}: install the "
            "package's [train] extra, or use a folder written by `uq-perception export`"
        ) from error


def export_folder(model: ModelFolder, out: Path) -> None:
    """Writes the model with both graphs, so that it runs with no torch and no network."""
    with new_folder(out) as folder:
        graphs = [graph_file(model, name) for name in (ONNX_FULL, ONNX_MIXED)]
        for path in {*map(model.file, model.manifest.checksums), *graphs}:
            shutil.copyfile(path, folder / path.name)
        seal(folder, model.manifest)
