"""The files that results are written to and read from."""
