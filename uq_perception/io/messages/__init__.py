"""Conversion between ROS messages and arrays, for rclpy and bag files alike."""
