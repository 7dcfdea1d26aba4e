"""Files, one module for each format. A reader raises InputError with the cause; its caller adds the file's name."""
