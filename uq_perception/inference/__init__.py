"""Running a model on an upright pinhole frame, with whichever backend the machine has."""
