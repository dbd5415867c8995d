"""The node: its inputs, its outputs, its parameters and its diagnostics."""
