"""Every method by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from uq_perception.errors import PerceptionError
from uq_perception.nets.depth_net import DepthNet
from uq_perception.nets.methods.car import SCORES
from uq_perception.nets.methods.car_adabins import AdaBins
from uq_perception.nets.methods.car_cao import Cao
from uq_perception.nets.methods.car_dorn import Dorn
from uq_perception.nets.methods.car_ds_side import DsSide
from uq_perception.nets.methods.car_li import Li
from uq_perception.nets.methods.car_sorn import Sorn
from uq_perception.nets.methods.car_yang import Yang
from uq_perception.nets.methods.confidnet import Confidence, ConfidNet
from uq_perception.nets.methods.ensemble import Ensemble
from uq_perception.nets.methods.evidential import Evidential
from uq_perception.nets.methods.interface import Family
from uq_perception.nets.methods.last_layer_laplace import LastLayerLaplace
from uq_perception.nets.methods.ldu import Ldu
from uq_perception.nets.methods.mc_dropout import McDropout
from uq_perception.nets.methods.single_pu import SinglePu
from uq_perception.nets.methods.slurp_bce import SquashedError
from uq_perception.nets.methods.slurp_gaussian import Gaussian
from uq_perception.nets.methods.slurp_generalized_gaussian import GeneralizedGaussian
from uq_perception.nets.methods.slurp_laplace import Laplace
from uq_perception.nets.methods.slurp_nig import NormalInverseGamma
from uq_perception.nets.slurp import Slurp

DEFAULT, DIDO = "slurp-laplace", "dido"


@dataclass(frozen=True)
class Method:
    name: str
    depth: Callable[[], nn.Module] = DepthNet  # tokens, colour and camera to a `Belief`
    family: Family | None = None  # of a side net; without one, `depth` gives the error's scale
    side: Callable[[int], nn.Module] = Slurp
    epistemic: str = DIDO  # or what the method's own score is
    dido_apart: bool = False  # DIDO has its own side encoder even where there is one to share


CAR = {
    "dorn": Dorn,
    "li": Li,
    "cao": Cao,
    "sorn": Sorn,
    "yang": Yang,
    "ds-side": DsSide,
    "adabins": AdaBins,
}
KNOWLEDGE = "knowledge-variance"
_ALL = (
    Method(DEFAULT, family=Laplace()),
    Method(f"{DEFAULT}+separate-dido", family=Laplace(), dido_apart=True),
    Method("slurp-gaussian", family=Gaussian()),
    Method("slurp-generalized-gaussian", family=GeneralizedGaussian()),
    Method("slurp-bce", family=SquashedError()),
    Method("slurp-nig", family=NormalInverseGamma(), epistemic="nig"),
    Method("confidnet", family=Confidence(), side=ConfidNet),
    Method("single-pu", partial(DepthNet, SinglePu)),
    Method("evidential", partial(DepthNet, Evidential), epistemic="nig"),
    Method("ldu", partial(DepthNet, Ldu), epistemic="ldu"),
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
