"""Guesses where the road is in a frame with no class labels, so that things are pasted on it."""

from functools import cached_property

import cv2
import numpy as np
import torch

from uq_perception.core.classes import SKY
from uq_perception.geometry.images import image_size, resize_image, size_with
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.encoder import normalise
from uq_perception.nets.layers import resize_like
from uq_perception.nets.network import Network, load_network

PATCHES = 220  # a third of a view's, as the road's outline need not be exact


class GroundGuess:
    """Asks a trained model. Its answer places what is pasted, and is never a label."""

    def __init__(self, model: ModelFolder, device: torch.device) -> None:
        self._model = model
        self._device = device

    @cached_property
    def _network(self) -> Network:
        return load_network(self._model).to(self._device)

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """Returns the uint8 H x W classes of a frame."""
        columns, rows = size_with(PATCHES, image_size(rgb))
        small = resize_image(rgb, (columns * PATCH_PX, rows * PATCH_PX))
        colour = normalise(torch.tensor(small, device=self._device)[None])
        tokens = self._network.encoder(colour)
        heads = self._network.heads
        assert heads.scene is not None
        logits = resize_like(heads.scene.classes(tokens, colour), colour)
        numbers = logits.argmax(dim=1).masked_fill(heads.sky(tokens, colour)[:, 0] > 0, SKY)
        found = numbers[0].byte().cpu().numpy()
        return cv2.resize(found, image_size(rgb), interpolation=cv2.INTER_NEAREST_EXACT)
