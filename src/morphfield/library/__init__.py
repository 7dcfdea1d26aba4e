"""The public pieces that are no command: single shapes and pairs, image jets, `load` and `ShapeModel`."""
