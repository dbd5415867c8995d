"""The frames that methods are scored on, encoded once for all of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import Tensor

from uq_perception.data.rectified import as_network_sees
from uq_perception.data.sample import Sample
from uq_perception.evaluation.corruptions import NAMES, corrupt
from uq_perception.evaluation.depth_scores import scored_pixels
from uq_perception.evaluation.run import with_some_camera
from uq_perception.geometry.camera import view_angles_rad
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.encoder import Encoder, normalise
from uq_perception.system.staging import staged
from uq_perception.training.cache import View, fingerprint
from uq_perception.training.views import Recipe, frame_points

VALIDATION, CLEAN, SKY, UNLABELLED = "validation", "test", "sky", "unlabelled"
SEVERITIES = (1, 3, 5)


@dataclass(frozen=True)
class CachedFrame:
    """One frame's cached encoder tokens, plain and mirrored, and the pixels that are scored."""

    group: str
    view: View


def at_severity(severity: int) -> str:
    return f"severity {severity}"


class FrameCache:
    def __init__(self, folder: Path, seed: int, device: torch.device) -> None:
        self._folder, self._seed, self._device = folder, seed, device
        self._manifest = ModelFolder().manifest  # for the input sizes, which all methods share

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder().to(self._device)

    def validation(self, samples: Iterable[Sample]) -> Iterator[CachedFrame]:
        for sample in map(as_network_sees, samples):
            yield from self._cached(VALIDATION, sample, _scored_m(sample))

    def test(self, samples: Iterable[Sample]) -> Iterator[CachedFrame]:
        """Frames with depth take turns at KITTI-C's corruptions, each at every severity."""
        for number, sample in enumerate(map(as_network_sees, samples)):
            if sample.depth_m is not None:
                yield from self._cached(CLEAN, sample, _scored_m(sample))
                for severity in SEVERITIES:
                    condition = NAMES[number % len(NAMES)], severity
                    yield from self._cached(
                        at_severity(severity), sample, _scored_m(sample), condition
                    )
            if sample.sky is not None:
                yield from self._cached(SKY, sample, (sample.sky == 1).astype(np.float32))
            if sample.depth_m is None and sample.sky is None:
                yield from self._cached(
                    UNLABELLED, sample, np.ones(sample.rgb.shape[:2], np.float32)
                )

    def _cached(
        self,
        group: str,
        sample: Sample,
        where_m: np.ndarray,
        condition: tuple[str, int] | None = None,
    ) -> Iterator[CachedFrame]:
        """Yields the frame's entry, or nothing if it has too few pixels to score."""
        key, camera = fingerprint(sample, self._seed), with_some_camera(sample).required_camera
        path = self._folder / f"{key}_{group}_{condition[0] if condition else 'clean'}.safetensors"
        if not path.exists():
            rng = np.random.default_rng(int(key, 16))
            points = frame_points(where_m, rng)
            if points is None:
                return
            rgb = corrupt(sample.rgb, condition, self._seed) if condition else sample.rgb
            inputs = self._manifest.graph_inputs(rgb, camera)
            colour = normalise(torch.from_numpy(inputs["image"]).to(self._device))
            tokens, mirrored = self._encode(torch.cat([colour, colour.flip(3)]))
            arrays = {name: values[0] for name, values in inputs.items()}
            with staged(path) as scratch:
                save_file(
                    arrays | {"points": points, "tokens": tokens, "mirrored": mirrored}, scratch
                )
        view_rad = view_angles_rad(camera, *sample.rgb.shape[1::-1])
        yield CachedFrame(
            group, View(path, sample.drive, sample.truth, Recipe(), (), True, False, view_rad)
        )

    @torch.no_grad()
    def _encode(self, colour: Tensor) -> np.ndarray:
        return self.encoder(colour).half().cpu().numpy()


def _scored_m(sample: Sample) -> np.ndarray:
    assert sample.depth_m is not None
    return np.where(scored_pixels(sample.depth_m, kitti=sample.kitti), sample.depth_m, 0)
