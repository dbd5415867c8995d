"""Pictures and web pages of the outputs, for people."""
