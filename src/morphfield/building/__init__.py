"""Making a study: `build`, `check` and `demo`, and the stages of a build."""
