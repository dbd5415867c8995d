"""Timings of the model and of the node."""
