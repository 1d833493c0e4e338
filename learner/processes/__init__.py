"""What synthesis workers run, and the buffer that stores their results. No torch."""
