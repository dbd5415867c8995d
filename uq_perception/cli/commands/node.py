"""Runs the ROS node. It takes --ros-args."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """The node's arguments are ROS's, which parses them itself."""


def run(arguments: Namespace) -> int:
    from uq_perception.ros.process import node_main

    return node_main(arguments.argv)
