"""One module a command. Each has `add_arguments` and `run`, and its docstring is its help.

A command imports torch, ROS or the plotting libraries when it runs, so that the rest need none.
"""
