"""The CPU's maps, the torch module's and the committed ONNX graph's are the same."""

import numpy as np
import onnxruntime
import pytest

from uq_perception.inference.maps import ALL_MAPS, MAP_GROUPS, SUMMARY, Constants, Request, finish
from uq_perception.model.graph import OUTPUTS


def by_onnx(group, arrays):
    names = [*(f"in_{name}" for name in group.sources), "rows", "columns"]
    graph = onnxruntime.InferenceSession(str(group.onnx))
    return graph.run(list(group.maps), dict(zip(names, arrays, strict=True)))


def by_torch(group, arrays):
    torch = pytest.importorskip("torch")
    from uq_perception.inference.backends.torch_maps import MODULES

    return [values.numpy() for values in MODULES[group](*map(torch.from_numpy, arrays))]


def random_case(seed):
    rng = np.random.default_rng(seed)
    shapes = [(1, 1, *rng.integers(1, 30, 2)) for _ in range(5)] + [(1, 2)]
    tensors = {n: rng.normal(0, 0.5, s).astype("f4") for n, s in zip(OUTPUTS, shapes, strict=True)}
    constants = Constants(*rng.uniform(0, 1, 5).tolist())
    return tensors, Request(frozenset(ALL_MAPS), tuple(rng.integers(8, 90, 2).tolist()), constants)


@pytest.mark.parametrize("device", [by_onnx, by_torch])
@pytest.mark.parametrize("seed", range(8))
def test_the_device_gives_the_cpus_maps(device, seed):
    tensors, request = random_case(seed)
    ruler = [np.zeros(side, "f4") for side in request.size[::-1]]
    given = tensors | {"constants": np.array([request.constants], "f4")}
    results = {}
    for group in MAP_GROUPS:
        made = device(group, [*(given[name] for name in group.sources), *ruler])
        results |= dict(zip(group.maps, made, strict=True))
    expected = finish(tensors, request)
    assert results.keys() == {*ALL_MAPS}
    for name, values in results.items():
        assert (values.dtype, values.shape) == (expected[name].dtype, expected[name].shape)
        np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", ALL_MAPS)
def test_a_map_is_the_same_alone(name):
    tensors, request = random_case(0)
    alone = finish(tensors, Request(frozenset([name]), request.size, request.constants))
    assert alone.keys() == {name, SUMMARY}
    np.testing.assert_array_equal(alone[name], finish(tensors, request)[name])


def test_a_depth_that_overflows_is_a_fault_and_not_sky():
    tensors, request = random_case(0)
    tensors["log_depth"][0, 0, 0, 0] = 100
    assert np.isinf(finish(tensors, request)[SUMMARY][1])
