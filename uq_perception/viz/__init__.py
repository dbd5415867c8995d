"""Pictures of the outputs, for people."""
