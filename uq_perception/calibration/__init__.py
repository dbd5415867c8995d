"""What a camera measures of itself while the vehicle drives, and the file that keeps it."""
