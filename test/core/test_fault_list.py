import numpy as np
import pytest

from uq_perception.core.faults import NO_FAULTS, Effect, Fault, Level


def test_notices_alone_leave_a_frame_trusted():
    faults = Fault.MOUNT_CHANGED.because("knocked") + Fault.OVERLOAD.because("busy")
    assert (faults.trusted, faults.may_learn, faults.level) == (True, True, Level.WARN)
    assert not faults.objections


def test_a_fault_with_no_cause_is_none():
    assert Fault.FROZEN.because(None) == NO_FAULTS


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_the_checks_changes_no_verdict_and_loses_no_cause(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(Fault), 4)
    found = [kind.because(f"cause {number}") for number, kind in enumerate(kinds)]
    forwards, backwards = (sum(order, NO_FAULTS) for order in (found, found[::-1]))
    assert forwards.effect == backwards.effect == max(kind.effect for kind in kinds)
    assert forwards.trusted == all(kind.effect is Effect.NOTICE for kind in kinds)
    assert list(forwards.by_label()) == list(backwards.by_label())
    for number, kind in enumerate(kinds):
        assert f"cause {number}" in backwards.by_label()[kind.label]
