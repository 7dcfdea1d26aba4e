"""Fitting a model to what is not a whole shape: a fragment, or an image."""
