"""The stored form of a model: its folder, manifest and calibration. Nothing here runs it."""
