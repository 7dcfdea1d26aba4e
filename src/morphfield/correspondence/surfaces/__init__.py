"""Correspondence on surfaces: one template mesh is fitted to every subject, so any topology will do."""
