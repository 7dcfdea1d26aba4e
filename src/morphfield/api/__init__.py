"""The public functions. Each command is a few lines over the function of the same name."""
