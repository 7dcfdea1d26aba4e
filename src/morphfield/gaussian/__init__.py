"""Gaussian distributions on arrays, with no knowledge of shapes."""
