"""What training does to a frame, to show the nets more than was recorded."""
