"""What can be shown of the torch backend's GPU path on a CPU. This is not a GPU run."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import torch

from support.capture import forbid_host_traffic
from support.frames import CAMERA, scene
from uq_perception.inference.backends import open_backend, torch_device
from uq_perception.inference.backends.runner import Job
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import graph_inputs
from uq_perception.system.stopwatch import Stopwatch

pytestmark = pytest.mark.torch


def test_the_session_gives_each_frame_the_outputs_that_it_names(real_model, monkeypatch):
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
    runner = torch_device.Backend(ModelFolder())
    runner.gpu = "double"
    manifest = ModelFolder().manifest
    jobs = [
        Job(graph_inputs(manifest, scene(seed, 96, 96), CAMERA), frozenset(names), Stopwatch())
        for seed, names in enumerate([["log_depth", "features"], ["log_depth", "novelty"]])
    ]
    on_cpu = open_backend("cpu", ModelFolder(real_model))(jobs)
    for job, found, expected in zip(jobs, runner(jobs), on_cpu, strict=True):
        assert found.keys() == job.outputs
        for name, values in found.items():
            assert values.dtype == np.float32
            np.testing.assert_allclose(values, expected[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("work", [lambda x: x + x.new_tensor([1.0]), lambda x: x.item()])
def test_the_check_for_host_traffic_notices_it(work):
    with pytest.raises(AssertionError, match="CUDA graph"), forbid_host_traffic():
        work(torch.ones(1))
