"""Argument parsing, and the glue from each command to the code that does it."""
