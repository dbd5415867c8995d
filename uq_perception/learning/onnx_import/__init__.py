"""Wraps a third-party depth net, so that it can stand in for our decoder."""
