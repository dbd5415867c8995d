"""Times the model beside Depth Anything V2 Small, and the node under load."""

import json
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from uq_perception.cli import options, values
from uq_perception.model.folder import ModelFolder
from uq_perception.system.staging import new_folder, require_unused


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model_and_backend(parser)
    add = parser.add_argument
    add("--rounds", type=values.whole(1), default=20, help="of every timed call")
    add("--seconds", type=values.whole(1), default=10, help="of the node at each rate")
    add("--out", type=Path, help="a new folder for benchmark.json")


def run(arguments: Namespace) -> None:
    from uq_perception.tools.benchmark.run import as_text, time_calls

    if arguments.out:
        require_unused(arguments.out)
    model = ModelFolder(arguments.model)
    result = time_calls(model, arguments.backend, arguments.rounds)
    if find_spec("rclpy"):
        from uq_perception.tools.benchmark.host import host_rows
        from uq_perception.tools.benchmark.load import load_tests

        on_gpu = result["gpu"] is not None
        result |= load_tests(model, result["backend"], arguments.seconds, on_gpu=on_gpu)
        result["host"] = host_rows(model, result["backend"])
    else:
        result["left_out"].append("the node: no ROS")
    print(as_text(result))
    if arguments.out:
        with new_folder(arguments.out) as folder:
            (folder / "benchmark.json").write_text(json.dumps(result, indent=1))
