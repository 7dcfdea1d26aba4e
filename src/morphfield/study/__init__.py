"""A study in memory: its types, its one assembly, and what is measured on it."""
