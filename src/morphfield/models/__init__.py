"""Statistical models of corresponded shapes."""
