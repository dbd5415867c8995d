"""Files, memory and timing: what the other packages need of the operating system."""
