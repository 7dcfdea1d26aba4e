"""Carrying landmarks, painted regions and values from marked subjects to all: `transfer`."""
