from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("rclpy") else ["test_*.py"]


@pytest.fixture
def ros():
    from uq_perception.ros.process import ros_context

    with ros_context([]):
        yield


@pytest.fixture
def rig(ros, tiny_model):
    """Makes rigs. Keywords that `Rig` does not take are the node's parameters."""
    from support.rig import Rig

    made = []

    def make(outputs=("depth",), image_qos=5, info_qos=5, namespace=None, **parameters):
        own = None if namespace else {"model": str(tiny_model), "backend": "cpu"} | parameters
        made.append(Rig(own, outputs, image_qos, info_qos, namespace))
        return made[-1]

    yield make
    for one in made:
        one.close()
