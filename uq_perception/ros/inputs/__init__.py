"""The subscriptions, and all that makes a `Frame` of their messages."""
