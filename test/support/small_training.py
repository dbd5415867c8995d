"""Real training with everything that costs time made small."""

from dataclasses import replace
from functools import partial

from uq_perception.learning.compare import compare
from uq_perception.learning.fit import fit
from uq_perception.learning.train import distil, train
from uq_perception.learning.train.config import KMeansConfig, TrainingConfig, ViewSizes
from uq_perception.nets import encoder

SIZE = (140, 56)
BRIEF = TrainingConfig(batch_size=2, fit_views=0)
SMALL = replace(
    BRIEF,
    sizes=ViewSizes(plain=(SIZE,), augmented=(SIZE,)),
    k_means=KMeansConfig(features=300, iterations=1),
)
ENTRY_POINTS = {
    train: "train_model",
    distil: "distil_model",
    fit: "fit_model",
    compare: "compare_methods",
}


def configure(monkeypatch, cache, config):
    """Has the commands that train pass this config, for which they have no flag."""
    monkeypatch.setenv("UQ_CACHE", str(cache))
    for module, name in ENTRY_POINTS.items():
        monkeypatch.setattr(module, name, partial(getattr(module, name), config=config))


def shrink(monkeypatch, cache, config=SMALL):
    """Also cuts the encoder down to its first layer, with its real weights."""
    configure(monkeypatch, cache, config)
    monkeypatch.setattr(encoder, "LAYERS", (1, 1, 1, 1))
