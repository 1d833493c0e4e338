"""The training loop, its workers and the run directory."""
