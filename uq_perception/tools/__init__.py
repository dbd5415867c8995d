"""What is run at a desk and trains nothing: predict, evaluate, mine, replay, benchmark, demo."""
