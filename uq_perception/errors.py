"""The one exception that callers need to know."""


class PerceptionError(Exception):
    """A mistake in the input, the arguments or the set-up. The message names the cause."""
