"""Questions asked of a model or a corresponded cohort."""
