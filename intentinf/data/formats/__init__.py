"""A file of each format, to the cells of a raw log."""
