"""What the package offers, read from the code, in the form that interface.json keeps."""

import argparse
import ast
import inspect

import uq_perception
from uq_perception import Camera, Estimator, Prediction


def signatures():
    """The public names, and each callable's arguments with their kinds and defaults."""
    calls = (Camera, Estimator, Estimator.__call__, Prediction.interval)
    return {"__all__": sorted(uq_perception.__all__)} | {
        call.__qualname__: [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(call).parameters.values()
        ]
        for call in calls
    }


def flags(parser):
    """For each command, how every flag and positional argument is used."""
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: {
            (action.option_strings or [action.dest])[-1]: (
                f"nargs={action.nargs} required={action.required} default={action.default}"
            )
            for action in command._actions
        }
        for name, command in commands.choices.items()
    }


def launch_arguments(folder):
    """Parsed and not imported, as `launch` may not be installed."""
    found = {}
    for path in sorted(folder.glob("*.launch.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Assign) and node.targets[0].id == "ARGUMENTS":
                found[path.name] = [key.value for key in node.value.keys]
    return found
