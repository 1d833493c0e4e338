"""Core counts, threads and worker processes on one machine."""
