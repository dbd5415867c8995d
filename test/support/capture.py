"""The operations that would break the capture of a CUDA graph, caught on any device."""

from torch.utils._python_dispatch import TorchDispatchMode


class forbid_host_traffic(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        assert name not in ("lift_fresh", "_local_scalar_dense", "nonzero"), (
            f"a CUDA graph cannot hold {name}"
        )
        return function(*args, **kwargs or {})
