"""What a planner reads: point clouds, a laser scan and an occupancy grid."""
