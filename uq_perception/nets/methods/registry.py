"""Every method by name."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from uq_perception.errors import PerceptionError
from uq_perception.nets.depth_net import DepthNet
from uq_perception.nets.methods.interface import Family
from uq_perception.nets.methods.slurp_laplace import Laplace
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


METHODS = {method.name: method for method in (Method(DEFAULT, family=Laplace()),)}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise PerceptionError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
