"""Local image structure: Gaussian jets and their invariants."""
