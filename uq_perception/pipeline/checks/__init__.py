"""The checks that find a frame's faults."""
