"""Which terms apply to a model that is made here, and why."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from uq_perception.model.folder import LICENCE, ModelFolder
from uq_perception.model.manifest import Manifest

DEFAULT_WEIGHTS = "default weights"
DEPTH_NET = "depth net"
NON_COMMERCIAL = f"non-commercial use only, under CC BY-NC-SA 3.0 (see {LICENCE})"


def has_default_weights(manifest: Manifest) -> bool | None:
    """Whether a model holds some of the default weights, or None if its folder does not show it."""
    if manifest.has_default_weights is not None:
        return manifest.has_default_weights
    ours = ModelFolder().manifest.training["licence"]
    return any(record.get("licence") == ours for record in _lineage(manifest)) or None


def _lineage(manifest: Manifest) -> list[dict]:
    """Returns the record of each command that made the model, from the first on."""
    records = [manifest.training]
    while "base" in records[0]:
        records.insert(0, records[0]["base"])
    return records


def trained(manifest: Manifest, borrowed: Sequence[str]) -> Manifest:
    """Records the terms of a new model, which holds the default model's `borrowed` heads."""
    why = "none are in it, so their terms do not apply"
    if borrowed:
        why = (
            f"{NON_COMMERCIAL}, as it keeps their heads for {' and '.join(borrowed)}; "
            "--own-data-only leaves them out"
        )
    return _with_terms(manifest, bool(borrowed), {DEFAULT_WEIGHTS: why})


def derived(manifest: Manifest, base: Manifest, depth_net: str | None = None) -> Manifest:
    """Records the terms of a model that goes on from `base`. `depth_net` is those of a new one."""
    inherited = has_default_weights(base)
    why = {
        True: f"{NON_COMMERCIAL}, as its base model holds some; see --own-data-only",
        False: "none are in it or in its base model, so their terms do not apply",
        None: "its base model does not record whether it holds some, which are non-commercial",
    }
    parts = {DEFAULT_WEIGHTS: why[inherited]}
    if manifest.depth_net_size:
        parts[DEPTH_NET] = depth_net or base.licences.get(DEPTH_NET, "its own terms apply")
    return _with_terms(manifest, inherited, parts)


def _with_terms(manifest: Manifest, inherited: bool | None, parts: dict[str, str]) -> Manifest:
    data = dict.fromkeys(str(one.get("licence", "not stated")) for one in _lineage(manifest))
    is_ours = manifest.encoder == ModelFolder().manifest.encoder
    encoder = "Apache-2.0" if is_ours else "its own terms apply"
    parts = parts | {"encoder": f"{encoder} ({manifest.encoder})", "data": "; then ".join(data)}
    return manifest.changed(has_default_weights=inherited, licences=parts)


def copy_terms(manifest: Manifest, folder: Path, base: ModelFolder | None = None) -> None:
    """Puts the file that the manifest points to into `folder`."""
    if base and LICENCE in base.manifest.checksums:
        shutil.copyfile(base.file(LICENCE), folder / LICENCE)
    elif manifest.has_default_weights:
        shutil.copyfile(ModelFolder().file(LICENCE), folder / LICENCE)


def as_lines(licences: dict[str, str]) -> list[str]:
    return [f"Licence of the {part}: {terms}." for part, terms in licences.items()]
