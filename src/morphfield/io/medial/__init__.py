"""Files of medial models."""
