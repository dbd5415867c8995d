"""What `evaluate` and `fit` tell their user: a verdict, and a page with the evidence for it."""
