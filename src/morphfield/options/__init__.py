"""Every option, declared once for the command line, the Python function and `ShapeModel`. Nothing heavy is imported."""
