"""Files of landmarks and traced points."""
