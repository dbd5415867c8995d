"""Finds a model's ONNX graphs, and exports them where its folder has none."""

import logging
import shutil
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.model import graph
from uq_perception.model.folder import MANIFEST, WEIGHTS, ModelFolder, seal
from uq_perception.system.file_cache import (
    build_lock,
    cache_folder,
    is_intact,
    sha256,
    with_receipt,
)
from uq_perception.system.staging import new_folder

log = logging.getLogger(__name__)


def graph_file(model: ModelFolder, name: str) -> Path:
    """Returns the folder's own graph, or else a cached one, which is exported on first use."""
    if model.exported:
        return model.file(name)
    model.file(WEIGHTS)
    # Some methods share their weights, and the manifest holds every file's checksum.
    key = f"{sha256(model.path / MANIFEST)[:16]}_r{graph.REVISION}"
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
            write_model_onnx(model, scratch, path.name)
    except ModuleNotFoundError as error:
        raise PerceptionError(
            f"this model is not exported, and exporting needs {error.name}: install the "
            "package's [train] extra, or use a folder written by `uq-perception export`"
        ) from error


def export_folder(model: ModelFolder, out: Path) -> None:
    """Writes the model with its graphs, so that it runs with no torch and no network."""
    with new_folder(out) as folder:
        graphs = [graph_file(model, name) for name in model.graphs]
        for path in {*map(model.file, model.manifest.checksums), *graphs}:
            shutil.copyfile(path, folder / path.name)
        revision = model.manifest.graph_revision if model.exported else graph.REVISION
        seal(folder, model.manifest.changed(graph_revision=revision))
