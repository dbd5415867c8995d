"""SLURP and DIDO for any frozen regressor. `learner.py` is what users call."""
