"""The pipeline from inputs to a study, the study's folder, and where the work runs."""
