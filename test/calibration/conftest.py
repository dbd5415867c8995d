import pytest

from uq_perception.geometry.mount import UNKNOWN_MOUNT


@pytest.fixture(scope="session")
def run(tiny_model):
    from support.drives import results_of

    return lambda samples, mount=UNKNOWN_MOUNT, saved=None, flaws=None: results_of(
        samples, tiny_model, mount, saved, flaws
    )
