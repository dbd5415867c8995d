"""Metrics, corruptions and reports."""
