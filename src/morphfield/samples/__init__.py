"""Shapes and files that are made from a model: `sample`, `predict` and `export`."""
