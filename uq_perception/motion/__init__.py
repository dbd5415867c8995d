"""What a moving camera can measure by itself, given the vehicle's speed. It needs no network."""
