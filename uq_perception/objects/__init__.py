"""Vehicles, people and unknown things: detection, ranging and tracking."""
