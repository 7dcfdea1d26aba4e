"""Where per-subject work runs, and the cache that lets a killed run resume."""
