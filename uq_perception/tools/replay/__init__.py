"""Feeding recorded or made-up frames to a node over DDS."""
