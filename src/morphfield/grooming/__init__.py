"""Turns what was read into one clean outline or closed surface a subject, with a record of every repair."""
