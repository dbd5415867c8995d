"""Real training with everything that costs time made small."""

from uq_perception.learning.train import loop, prototypes, views
from uq_perception.nets import encoder

SIZE = (140, 56)


def shrink(monkeypatch, cache):
    """The encoder keeps its real weights but only its first layer."""
    monkeypatch.setattr(encoder, "LAYERS", (1, 1, 1, 1))
    monkeypatch.setenv("UQ_CACHE", str(cache))
    monkeypatch.setattr(loop, "BATCH", 2)
    monkeypatch.setattr(prototypes, "TOKENS", 300)
    monkeypatch.setattr(prototypes, "ROUNDS", 1)
    monkeypatch.setattr(views, "INPUT_SIZES", [SIZE])
    monkeypatch.setattr(views, "SHAPES", [SIZE])
