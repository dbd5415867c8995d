"""Everything that happens to one camera's frames, without ROS. Read stream.py first."""
