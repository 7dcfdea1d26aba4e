"""From what was read to one clean outline or closed surface a subject, with a record of every repair."""
