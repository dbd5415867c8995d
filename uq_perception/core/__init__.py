"""The types that flow through the pipeline: frames, views, depth fields and faults."""
