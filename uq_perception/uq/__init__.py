"""Uncertainty methods for any regression. Nothing here knows that the target is depth."""
