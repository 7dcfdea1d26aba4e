"""Laying one shape over another: its pose, and then a template's deformation. It knows no cohort."""
