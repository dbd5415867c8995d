"""Predictions written as files."""
