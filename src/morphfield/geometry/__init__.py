"""Shapes and the transforms between them. Arrays are float64 with coordinates last."""
