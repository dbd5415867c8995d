"""Deep evidential regression (Amini et al., 2020): the main net itself gives the prior."""

from uq_perception.uq.single_pu import SinglePu
from uq_perception.uq.slurp_nig import NormalInverseGamma


class Evidential(SinglePu):
    likelihood = NormalInverseGamma()
