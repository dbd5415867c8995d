"""`mine`: finds the frames that are worth labelling. `run.py` has the steps in order."""
