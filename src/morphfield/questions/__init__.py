"""What is asked of a study: `compare`, `classify`, `covary` and `asymmetry`."""
