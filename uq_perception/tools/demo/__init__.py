"""The demo, and the renderer of its street."""
