"""Cameras, their mounts and lenses, poses, and the road plane."""
