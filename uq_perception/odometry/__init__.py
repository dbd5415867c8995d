"""Visual odometry: feature tracks, ego-motion and triangulation. It knows no network."""
