"""Turns what the user pointed at into subjects that are alike. `prepare` is the only way in."""
