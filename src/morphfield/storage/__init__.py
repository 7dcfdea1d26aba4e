"""model.h5, the files of each result, and exports."""
