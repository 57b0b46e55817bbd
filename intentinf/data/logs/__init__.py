"""Users' logs: files to a table, and what its columns mean."""
