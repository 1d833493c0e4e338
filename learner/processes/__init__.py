"""The built-in forward process: the tube. No torch."""
