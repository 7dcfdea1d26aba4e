"""Pages that open offline: the data, the scripts and the styles are all inside one HTML file."""
