"""Each family of methods learns a noisy function, and ranks its own errors better than chance."""

import math

import pytest
import torch
from torch import nn

from uq_perception.nets.depth import LOG_DEPTH, SHAPES
from uq_perception.nets.methods.registry import CAR, METHODS
from uq_perception.uq.interface import Cells
from uq_perception.uq.ldu import Ldu
from uq_perception.uq.metrics import sparsification
from uq_perception.uq.single_pu import Evidential, SinglePu

pytestmark = pytest.mark.evaluate

WIDTH, STEPS = 32, 150
HEADS = {"single-pu": SinglePu, "evidential": Evidential, "ldu": Ldu} | CAR
UNRANKED = ("ds-side", "adabins")  # their losses do not tie the spread to the error


def drawn(count):
    """A cue to the noise, a fair guess such as the road gives a decoder, and the log depth."""
    cue, guess = torch.rand(1, count, 1), 1.5 + 2.5 * torch.rand(1, count)
    return cue, guess, guess + (0.02 + 0.3 * cue[..., 0] ** 2) * torch.randn(1, count)


def trained(modules, loss):
    optimiser = torch.optim.Adam(nn.ModuleList(modules).parameters(), 5e-3)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss(*drawn(256)).backward()
        optimiser.step()
    for module in modules:
        module.eval().requires_grad_(False)


def gain(error, log_scale):
    """The AURG, which is 0 for chance and 0.55 for the noise's true size."""
    return sparsification(error.abs().flatten().numpy(), log_scale.flatten().numpy()).aurg


@pytest.mark.parametrize("name", HEADS)
def test_a_head_learns_the_value_and_where_it_is_wrong(name):
    torch.manual_seed(0)
    body, head = nn.Linear(1, WIDTH), HEADS[name](WIDTH, LOG_DEPTH)

    def cells(cue, guess):
        return Cells(body(cue), guess, body(cue).mean(dim=1))

    trained([body, head], lambda cue, guess, target: head.loss(cells(cue, guess), target))
    cue, guess, target = drawn(4000)
    value, log_scale, _ = head(cells(cue, guess))
    assert (value - guess).abs().mean() < 0.06
    assert name in UNRANKED or gain(target - value, log_scale) > 0.3


def test_ldu_answers_a_batch_in_training_as_it_does_in_use():
    head = Ldu(WIDTH, LOG_DEPTH)
    features = 1 + torch.randn(1, 256, WIDTH)
    cells = Cells(features, drawn(256)[1], features[:, 0])
    torch.testing.assert_close(head.train()(cells), head.eval()(cells))


@pytest.mark.parametrize(
    ("architecture", "value"), [(1, math.log(110) / 2), (2, math.log(110) / 2), (3, 4)]
)
def test_a_stored_ldu_model_is_read_as_it_was_trained(architecture, value):
    head = METHODS["ldu"].depth(shape=SHAPES[architecture]).head
    cells = Cells(torch.ones(1, 1, WIDTH), torch.full((1, 1), 4.0), torch.ones(1, WIDTH))
    assert head(cells).value.item() == pytest.approx(value)


@pytest.mark.parametrize(
    "name", [n for n, one in METHODS.items() if one.likelihood and "+" not in n]
)
def test_a_side_nets_likelihood_learns_where_the_value_is_wrong(name):
    torch.manual_seed(0)
    likelihood = METHODS[name].likelihood
    side = nn.Linear(1, likelihood.outputs)
    nn.init.zeros_(side.weight)
    trained([side], lambda cue, guess, target: likelihood.loss(side(cue), target - guess).mean())
    cue, guess, target = drawn(4000)
    assert gain(target - guess, likelihood.log_scale(side(cue))) > 0.3
