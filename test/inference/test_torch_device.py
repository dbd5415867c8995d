"""What can be shown of the torch backend's GPU path on a CPU. This is not a GPU run."""

import contextlib
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

from support.capture import forbid_host_traffic  # noqa: E402
from support.frames import CAMERA, assert_alike, scene  # noqa: E402
from uq_perception import Estimator  # noqa: E402
from uq_perception.inference.backends import torch_device  # noqa: E402


def test_the_session_replays_fixed_buffers_and_could_be_captured(estimator, monkeypatch):
    def captured(work, stream):
        with forbid_host_traffic():
            work()
        return torch.no_grad()(work)

    monkeypatch.setattr(torch_device, "captured", captured)
    monkeypatch.setattr(torch.cuda, "Stream", mock.Mock(return_value=mock.Mock(torch.cuda.Stream)))
    monkeypatch.setattr(
        torch.cuda, "current_stream", mock.create_autospec(torch.cuda.current_stream)
    )
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    ours = Estimator(backend="torch")
    ours._model.runner.gpu = "double"
    frames = [scene(seed, 96, 96) for seed in range(2)]
    for rgb, prediction in zip(frames, [ours(rgb, CAMERA) for rgb in frames], strict=True):
        assert_alike(prediction, estimator(rgb, CAMERA), 1e-3)


@pytest.mark.parametrize("work", [lambda x: x + x.new_tensor([1.0]), lambda x: x.item()])
def test_the_check_for_host_traffic_notices_it(work):
    with pytest.raises(AssertionError, match="CUDA graph"), forbid_host_traffic():
        work(torch.ones(1))
