"""Subjects that a study has not seen: `fit` and `segment`, with completion and typicality."""
