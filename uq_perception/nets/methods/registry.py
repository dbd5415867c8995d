"""Every method by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from uq_perception.errors import PerceptionError
from uq_perception.nets.depth import SHAPE, DepthNet, Shape
from uq_perception.nets.methods.bayesian import Ensemble, LastLayerLaplace, McDropout
from uq_perception.nets.methods.confidnet import Confidence, ConfidNet
from uq_perception.nets.slurp import Slurp
from uq_perception.uq import slurp
from uq_perception.uq.car import SCORES
from uq_perception.uq.car_variants import AdaBins, Cao, Dorn, DsSide, Li, Sorn, Yang
from uq_perception.uq.dido import Dido, DirichletHead, ThesisDido, ThesisDidoOnPrototypes
from uq_perception.uq.interface import Likelihood
from uq_perception.uq.ldu import Ldu
from uq_perception.uq.single_pu import Evidential, SinglePu

DEFAULT = "slurp-laplace"
DIDO = "dido"


@dataclass(frozen=True)
class Method:
    """An uncertainty method: its depth net, its side net, and its epistemic score."""

    name: str
    # Takes a `shape`, and makes a net from tokens, colour and camera to a PredictiveDistribution.
    depth: Callable[..., nn.Module] = DepthNet
    likelihood: Likelihood | None = None  # of a side net; without one, `depth` gives the scale
    side: Callable[[int], nn.Module] = Slurp
    epistemic: str = DIDO  # or what the method's own score is
    dido: type[DirichletHead] = Dido
    dido_apart: bool = False  # DIDO has its own side encoder even where there is one to share


def _ldu_net(shape: Shape = SHAPE) -> DepthNet:
    return DepthNet(partial(Ldu, anchored=shape.anchored_ldu), shape)


CAR = {
    "dorn": Dorn,
    "li": Li,
    "cao": Cao,
    "sorn": Sorn,
    "yang": Yang,
    "ds-side": DsSide,
    "adabins": AdaBins,
}
LAPLACE = slurp.Laplace()
KNOWLEDGE = "knowledge-variance"
_ALL = (
    Method(DEFAULT, likelihood=LAPLACE),
    Method(f"{DEFAULT}+separate-dido", likelihood=LAPLACE, dido_apart=True),
    Method(f"{DEFAULT}+thesis-dido", likelihood=LAPLACE, dido=ThesisDido),
    Method(f"{DEFAULT}+thesis-dido-prototypes", likelihood=LAPLACE, dido=ThesisDidoOnPrototypes),
    Method("slurp-gaussian", likelihood=slurp.Gaussian()),
    Method("slurp-generalized-gaussian", likelihood=slurp.GeneralizedGaussian()),
    Method("slurp-bce", likelihood=slurp.SquashedError()),
    Method("slurp-nig", likelihood=slurp.NormalInverseGamma(), epistemic="nig"),
    Method("confidnet", likelihood=Confidence(), side=ConfidNet),
    Method("single-pu", partial(DepthNet, SinglePu)),
    Method("evidential", partial(DepthNet, Evidential), epistemic="nig"),
    Method("ldu", _ldu_net, epistemic="ldu"),
    *(
        Method(
            f"car-{name}+{score}".removesuffix(f"+{SCORES[0]}"),
            partial(DepthNet, partial(head, score=score)),
        )
        for name, head in CAR.items()
        for score in SCORES
    ),
    Method("ensemble", Ensemble, epistemic=KNOWLEDGE),
    Method("mc-dropout", McDropout, epistemic=KNOWLEDGE),
    Method("last-layer-laplace", LastLayerLaplace, epistemic=KNOWLEDGE),
)
METHODS = {method.name: method for method in _ALL}


def method_named(name: str) -> Method:
    name = name.removesuffix(f"+{SCORES[0]}") if name.startswith("car-") else name
    if name not in METHODS:
        raise PerceptionError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
