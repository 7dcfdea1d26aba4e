"""`update`: changing a study while its correspondence stays."""
