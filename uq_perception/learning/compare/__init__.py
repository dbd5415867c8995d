"""`compare`: the uncertainty methods on equal terms."""
