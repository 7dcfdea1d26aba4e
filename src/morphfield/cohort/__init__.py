"""From what the user pointed at to subjects that are alike. `prepare` is the only way in."""
